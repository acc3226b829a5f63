package direct

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestOnlyWhatWasSentIsTakenBack(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*frame){
		"another payload": func(f *frame) { f.body = []byte("forged") },
		"another slot":    func(f *frame) { f.slot++ },
		"another number":  func(f *frame) { f.seal[numberSize-1]++ },
		"another link":    func(f *frame) { f.seal = newSealer().seal(f.slot, f.body) },
	} {
		s := newSealer()
		f := frame{returnFrame, 3, s.seal(3, []byte("sent")), []byte("sent")}
		change(&f)
		h.Equal(t, name, s.verifyReturned(f), false)
	}
	s := newSealer()
	s.seal(0, nil)
	f := frame{returnFrame, 3, s.seal(3, []byte("sent")), []byte("sent")}
	h.Equal(t, "as it was sent", s.verifyReturned(f), true)
	h.Equal(t, "a second time", s.verifyReturned(f), false)
}

func TestAReaderCannotPublishByGivingBack(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	member, shop := dial(t, b, "member"), dial(t, b, "shop")
	got := collect(t, member, "$share/g/orders")
	link := shop.links.to(routeOf(t, shop, "orders").groups[0].members[0])
	publish(t, shop, "orders", "sent")
	next(t, got)
	member.listener.mu.RLock()
	for pc := range member.listener.conns {
		pc.write(frame{kind: returnFrame, seal: seal{numberSize - 1: 1}, body: []byte("forged")})
	}
	member.listener.mu.RUnlock()
	h.Eventually(t, "the link to be closed", link.ended.Load)
	must(t, shop.PublishThroughBroker(t.Context(), Message{Topic: "orders", Payload: []byte("last")}))
	h.Equal(t, "the next message", string(next(t, got).Payload), "last")
}
