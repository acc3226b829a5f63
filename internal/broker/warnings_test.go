package broker

import (
	"fmt"
	"testing"
	"time"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestManyAbandonedSessionsAreWarnedOfUntilTheyAreKicked(t *testing.T) {
	b, _ := start(t, t.TempDir())
	connect(t, b, "connected")
	connect(t, b, "just left").Close(Goodbye{})
	for i := range warnOfflineSessions / 10 {
		st.Equal(t, "warnings before there are many", len(b.Warnings()), 0)
		c := connect(t, b, fmt.Sprint("gone-", i))
		c.Close(Goodbye{})
		b.lifeMu.Lock()
		c.resident.record.Left = time.Now().Add(-longOffline - time.Minute)
		b.lifeMu.Unlock()
	}
	warnings := b.Warnings()
	st.Equal(t, "warnings", len(warnings), 1)
	st.Equal(t, "the cure", warnings[0].Cure, "vtmq kick '*' --offline-for 7d  # or a shorter time; limits.session_expiry ends them by itself")

	_, note, err := b.Kick(Order{}, KickTarget{Client: "*", OfflineFor: new(longOffline)})
	st.Must(t, err)
	st.Equal(t, "the note", note, "sessions ended: 1000")
	st.Equal(t, "sessions left", b.Figures().Sessions, 2)
	st.Equal(t, "warnings afterwards", len(b.Warnings()), 0)
}
