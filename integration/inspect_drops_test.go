package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// wantDrops waits for exactly these records, each written as "client topic reason".
func (d *operatorAPI) wantDrops(request string, want ...string) {
	d.t.Helper()
	var got []string
	h.Eventually(d.t, fmt.Sprintf("the drops %q for %s", want, request), func() bool {
		got = nil
		for _, drop := range d.do("drops", request).Drops {
			got = append(got, drop.Client+" "+drop.Topic+" "+drop.Reason)
		}
		return len(got) >= len(want)
	})
	h.EqualSlices(d.t, "the drops for "+request, slices.Sorted(slices.Values(got)), want)
}

func TestAPublishersDropsAreFoundByAnyName(t *testing.T) {
	eachOperatorAPI(t, withAuth("user alice\ntopic old/#\ntopic plant/#\n", ""), func(t *testing.T, d *operatorAPI) {
		h.Contains(t, "no drops", d.do("drops", "").text, `"drops":[]`)
		d.do("apply", asItems(`{"forward":{"from":"old/#","to":"new/#"}}`, `{"bind":{"user":"alice","from":"$me/t","to":"plant/t"}}`,
			`{"bind":{"client":"d7","from":"$me/s","to":"secret/s"}}`, `{"bind":{"client":"d7","from":"$me/f","to":"plant/f","when":"retain"}}`))
		c := d.b.Connect(asUser("alice", "d7"))
		for _, name := range []string{"old/t", "old/t", "$me/t", "$me/s", "$me/f", "forbidden"} {
			c.Publish(h.Message{Topic: name, QoS: 1})
		}
		c.Disconnect()
		d.wantDrops(`{"topic":"new/t"}`, "d7 old/t no_subscriber")
		d.wantDrops(`{"topic":"old/#"}`, "d7 old/t no_subscriber")
		d.wantDrops(`{"topic":"plant/t"}`, "d7 $me/t no_subscriber")
		d.wantDrops(`{"topic":"secret/#"}`, "d7 $me/s not_authorized")
		d.wantDrops(`{"topic":"$me/f","client":"d*"}`, "d7 $me/f filtered")
		d.wantDrops(`{"reason":"not_authorized"}`, "d7 $me/s not_authorized", "d7 forbidden not_authorized")
		d.wantDrops(`{"client":"other"}`)
		drop := d.do("drops", `{"topic":"new/t"}`).Drops[0]
		h.Equal(t, "the record", fmt.Sprint(drop.Actual, " ", drop.Count, drop.Time != ""), "new/t 2 true")
	})
}

func TestASubscribersDropsAreFoundByTheActualTopic(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	d.do("describe", `{"topic":"new/boiler","description":"boiler pressure"}`)
	d.do("apply", asItems(`{"forward":{"from":"old/#","to":"new/#"}}`, `{"subscribe":{"client":"mine*","topic":"old/#","as":"$me/#"}}`,
		`{"subscribe":{"client":"whole","topic":"new/#"}}`, `{"subscribe":{"client":"named","topic":"new/+","as":"in/+"}}`,
		`{"subscribe":{"client":"picky","topic":"new/#","as":"$me/#","when":"retain"}}`))
	for id, filter := range map[string]string{
		"former": "old/#", "mine": "$me/#", "mine-bare": "$me", "whole": "$me/#", "named": "in/#", "picky": "$me/#", "finder": "$find/boiler pressure/#",
	} {
		d.b.Connect(h.Login{ID: id, Resume: true}).Subscribe(1, filter).Disconnect()
	}
	d.b.Connect(h.Login{}).Publish(h.Message{Topic: "new/boiler"})
	for _, filter := range []string{"new/boiler", "old/+", "#"} {
		d.wantDrops(fmt.Sprintf(`{"topic":%q}`, filter), "finder $find/boiler pressure/new/boiler offline", "former old/boiler offline",
			"mine $me/boiler offline", "mine-bare $me offline", "named in/boiler offline", "picky $me/boiler filtered", "whole $me/new/boiler offline")
	}
	d.wantDrops(`{"topic":"other/#"}`)
	d.wantDrops(`{"topic":"new/other","client":"mine"}`)
}

func TestDropsOfQueues(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{Config: "storage: {max_size: 1MB}"})
	d.do("subscribe", `{"client":"*","topic":"to/{client}","as":"$me/in"}`)
	c, late := d.b.Connect(h.Login{ID: "source"}), h.Login{ID: "late", Resume: true}

	d.b.Connect(late).Subscribe(1, "$me/#").Disconnect()
	c.MustPublish(h.Message{Topic: "to/late", QoS: 1, Props: h.Props{h.MessageExpiry.Int(1)}})
	d.b.Connect(h.Login{ID: "slow"}).Subscribe(0, "$me/#")
	megabyte := strings.Repeat("x", 1<<20)
	h.Eventually(t, "the slow client to lose a message", func() bool {
		c.Publish(h.Message{Topic: "to/slow", Payload: megabyte})
		c.Ping()
		return d.do("drops", `{"client":"slow"}`).Total > 0
	})
	d.wantDrops(`{"topic":"to/slow"}`, "slow $me/in slow_consumer")

	d.b.Elapse(2)
	back := d.b.Connect(late) // it stays until its queue has been read
	d.wantDrops(`{"topic":"to/late"}`, "late $me/in expired")
	back.Disconnect()
	h.Eventually(t, "the store to be full", func() bool { return c.Publish(h.Message{Topic: "to/late", Payload: megabyte, QoS: 1}).Code != 0 })
	d.wantDrops(`{"client":"source"}`, "source to/late store_full")
	d.do("kick", `{"client":"late"}`)
	d.wantDrops(`{"client":"late","topic":"to/#"}`, "late  session_ended", "late $me/in expired")
}

func TestDropsAreBoundedAndPagedWhileMoreCome(t *testing.T) {
	t.Parallel()
	d := startOperatorAPI(t, h.Options{})
	c := d.b.Connect(h.Login{ID: "d7"})
	c.Publish(h.Message{Topic: "$SYS/rare", QoS: 1})
	flood := make([]h.Message, 2100)
	for i := range flood {
		flood[i] = h.Message{Topic: fmt.Sprint("$void/", i), QoS: 1}
	}
	c.PublishAll(flood)
	h.Equal(t, "the records", d.do("drops", `{"limit":1}`).Total, 2001)
	d.wantDrops(`{"reason":"not_authorized"}`, "d7 $SYS/rare not_authorized")

	first := d.do("drops", `{"limit":2}`)
	c.Publish(h.Message{Topic: "$void/new", QoS: 1})
	second := d.do("drops", fmt.Sprintf(`{"limit":2,"cursor":%q}`, first.Cursor))
	h.Equal(t, "the end of one page, and the start of the next", first.Drops[1].Topic+" "+second.Drops[0].Topic, "$void/2098 $void/2097")
}
