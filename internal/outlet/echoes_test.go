package outlet_test

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/outlet"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestEachEchoAccountsForOneMessageUntilItIsOverdue(t *testing.T) {
	t.Parallel()
	var echoes outlet.Echoes
	start := time.Now()
	for i, digest := range []uint64{1, 2, 1, 3} {
		echoes.Expect(digest, start.Add(time.Duration(i)*time.Second))
	}
	st.Equal(t, "taken", []bool{echoes.Take(1), echoes.Take(1), echoes.Take(1)}, []bool{true, true, false})
	st.Equal(t, "overdue at first", echoes.ForgetOld(start.Add(outlet.EchoTimeout)), false)
	st.Equal(t, "overdue later", echoes.ForgetOld(start.Add(outlet.EchoTimeout+2*time.Second)), true)
	st.Equal(t, "left", echoes.Digests(), []uint64{3})
}

// The hashes are the published ones of XXH64 for "a" and for no bytes.
func TestDigestsStayAsTheyAreStored(t *testing.T) {
	t.Parallel()
	ofA, ofNothing := uint64(0xd24ec4f1a98c6e5b), uint64(0xef46db3751d8e999)
	st.Equal(t, "the digest", outlet.Digest("a", nil), 31*ofA+ofNothing)
}
