package directsvc_test

import (
	"crypto/ed25519"
	"encoding/json"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/route"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// register connects a service, which listens at address unless that is empty.
func register(t *testing.T, b *brokertest.Broker, id, address string) (*brokertest.Client, *directsvc.Client, error) {
	key, _, err := ed25519.GenerateKey(nil)
	st.Must(t, err)
	c := b.Connect(id)
	service := &directsvc.Client{Conn: &c.Conn}
	_, err = b.Direct.Register(service, key, address, nil)
	return c, service, err
}

func TestAServiceListensOnlyAtItsOwnAddress(t *testing.T) {
	t.Parallel()
	if _, _, err := register(t, brokertest.Start(t), "app", "127.0.0.2:9"); err == nil {
		t.Error("it has registered another host")
	}
}

func TestARouteHasTheServicesAndGoesStaleWithANewRule(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	app, _, err := register(t, b, "app", "127.0.0.1:9")
	st.Must(t, err)
	app.Listen("t", 0)
	b.Connect("stock").Listen("other", 0)
	device, service, err := register(t, b, "device", "")
	st.Must(t, err)

	r, err := b.Direct.Route(service, service.Client, false, "t")
	st.Must(t, err)
	if len(r.Peers) != 1 || r.Peers[0].Client != "app" || len(r.Peers[0].Grant) == 0 || r.Relay {
		t.Fatalf("got %+v, want a grant for app alone", r)
	}
	b.Make(brokertest.Forward("t", "other"))
	notice, err := json.Marshal(route.Notice{Stale: []string{"t"}, Number: 1})
	st.Must(t, err)
	device.Link.Await(t, route.NoticeTopic+" "+string(notice))
	r, err = b.Direct.Route(service, service.Client, false, "t")
	st.Must(t, err)
	st.Equal(t, "it relays for the stock client", r.Relay, true)
}
