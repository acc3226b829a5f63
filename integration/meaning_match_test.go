package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	chessOffer  = "chess partner wanted"
	chessAnswer = "wanted: a partner for chess"
)

func TestMatchJoinsClientsWhoSayTheLike(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	join := func(v h.Version) *h.Client { return b.Connect(h.Login{Version: v}).Subscribe(1, "$match") }
	ann, ben, cook, silent := join(h.V5), join(h.V311), join(h.V5), join(h.V5).Subscribe(1, "#")
	ann.Retain("$match", chessOffer)
	cook.Pub("$match", "lentil soup recipe")
	ben.Pub("$match", chessAnswer)
	ben.Pub("$match", chessAnswer)
	ann.Want("$match "+chessAnswer, "$match "+chessAnswer)
	ben.Want("$match " + chessOffer)
	cook.Want()

	ann.Pub("$match", "recipe for lentil soup")
	ben.Pub("$match", chessOffer)
	ann.Want("$match lentil soup recipe")
	cook.Want("$match recipe for lentil soup")
	ben.Want()

	ann.Pub("$match", "42")
	cook.Pub("$match", "42")
	ann.Want()
	silent.Want()
	join(h.V5).Want()
	newCatalogueClient(t, b, h.Login{}).wantTopics("#")

	b.Restart()
	late := join(h.V5)
	late.Pub("$match", chessAnswer)
	late.Want()
}

func TestLargeMatchMessageGoesOnlyToThoseAlreadyThere(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	large := chessOffer + strings.Repeat(" ", 4096)
	early, late := b.Connect(h.Login{}).Subscribe(1, "$match"), b.Connect(h.Login{}).Subscribe(1, "$match")
	early.Pub("$match", chessAnswer)
	b.Connect(h.Login{}).Pub("$match", large)
	early.Want("$match " + large)
	late.Pub("$match", chessOffer)
	late.Want("$match " + chessAnswer)
}

func TestMatchGivesAReturningClientWhatItMissed(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	ann := b.Connect(h.Login{ID: "ann"}).Subscribe(1, "$match")
	ann.Pub("$match", chessOffer)
	ann.Disconnect()
	b.Connect(h.Login{ID: "ben"}).Pub("$match", chessAnswer)

	ann = b.Connect(h.Login{ID: "ann"}).Subscribe(1, "$match")
	ann.Pub("$match", chessOffer)
	ann.Want("$match " + chessAnswer)
}

func TestMatchDoesNotSendAnExpiredMessage(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.Connect(h.Login{}).MustPublish(h.Message{Topic: "$match", Payload: chessOffer, QoS: 1, Props: h.Props{h.MessageExpiry.Int(1)}})
	b.Elapse(2)
	ben := b.Connect(h.Login{}).Subscribe(1, "$match")
	ben.Pub("$match", chessAnswer)
	ben.Want()
}
