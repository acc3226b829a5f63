package directsvc_test

import (
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/route"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

var key = make([]byte, ed25519.PublicKeySize)

// register connects a service, which listens at address unless that is empty.
func register(b *brokertest.Broker, id, address string) (*brokertest.Client, *directsvc.Client, error) {
	c := b.Connect(id)
	service := &directsvc.Client{Conn: &c.Conn}
	_, err := b.Direct.Register(service, key, address, nil)
	return c, service, err
}

func TestAServiceListensOnlyAtItsOwnAddress(t *testing.T) {
	t.Parallel()
	if _, _, err := register(brokertest.Start(t), "app", "127.0.0.2:9"); err == nil {
		t.Error("it has registered another host")
	}
}

func TestARouteHasTheServicesAndGoesStaleWithANewRule(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	app, _, err := register(b, "app", "127.0.0.1:9")
	st.Must(t, err)
	app.Listen("t", 0)
	b.Connect("stock").Listen("other", 0)
	device, service, err := register(b, "device", "")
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

// notices are those that a service has been sent.
func notices(t *testing.T, c *brokertest.Client) (all []route.Notice) {
	for _, m := range c.Link.Messages() {
		var n route.Notice
		st.Must(t, json.Unmarshal([]byte(strings.TrimPrefix(m, route.NoticeTopic+" ")), &n))
		all = append(all, n)
	}
	return all
}

func TestARouteThatCrossesWithAChangeHasItOrGoesStale(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device, service, err := register(b, "device", "")
	st.Must(t, err)
	stock, told := b.Connect("stock"), 0
	for i := range 200 {
		name := fmt.Sprint("t/", i)
		var subscribing sync.WaitGroup
		var granted atomic.Bool
		subscribing.Go(func() {
			stock.Listen(name, 0)
			granted.Store(true)
		})
		for range i % 8 {
			runtime.Gosched()
		}
		r, err := b.Direct.Route(service, service.Client, false, name)
		st.Must(t, err)
		if !r.Relay { // it leaves the subscriber out, who must wait until the service has dropped it
			st.Eventually(t, "the notice about "+name, func() bool {
				all := notices(t, device)
				told = len(all)
				return slices.ContainsFunc(all, func(n route.Notice) bool { return slices.Contains(n.Stale, name) })
			})
			st.Equal(t, "the subscription has been granted", granted.Load(), false)
			_, err = b.Direct.Register(service, key, "", []route.Report{{Notice: uint64(told)}})
			st.Must(t, err)
		}
		subscribing.Wait()
		_, err = stock.Unsubscribe([]string{name})
		st.Must(t, err)
	}
}

func TestNoticesAreSentInTheOrderInWhichTheyWereMade(t *testing.T) {
	t.Parallel()
	const senders, each = 4, 200
	b := brokertest.Start(t)
	app, _, err := register(b, "app", "127.0.0.1:9")
	st.Must(t, err)
	var withdrawing sync.WaitGroup
	for range senders {
		withdrawing.Go(func() {
			for range each {
				b.Direct.WithdrawFrom("device")
			}
		})
	}
	withdrawing.Wait()
	all := notices(t, app)
	st.Equal(t, "notices", len(all), senders*each)
	st.Equal(t, "they are in order", slices.IsSortedFunc(all, func(a, b route.Notice) int { return cmp.Compare(a.MinGrant, b.MinGrant) }), true)
}
