package torture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A device keeps its state in a retained value, with a retained will for when it is gone. A kill
// cuts it off, and it then follows one of these plans.
type devicePlan string

const (
	staysAway     devicePlan = "stays away"
	returns       devicePlan = "returns"
	returnsAsNew  devicePlan = "returns under a new ID"
	dropsLater    devicePlan = "keeps its connection, and then drops it"
	statusRoot               = "status/"
	online, again            = "online", "online again"
	offline                  = "offline"
)

var courses = []devicePlan{staysAway, returnsAsNew, returns}

type device struct {
	id    string
	plan  devicePlan
	conn  *h.Client
	since time.Time
	away  bool     // and has yet to come back
	right []string // the states that it may end with
}

// devices act between kills, on the goroutine that kills, so each of their steps has to succeed.
type devices struct {
	*trial
	random *rand.Rand
	all    []*device
}

// act brings some devices back, and connects a new one for the next kill to cut off.
func (ds *devices) act() {
	ds.comeBack(false)
	ds.connect(ds.broker.serving(), courses[len(ds.all)%len(courses)])
}

func (ds *devices) connect(to *h.Broker, plan devicePlan) {
	d := &device{id: fmt.Sprint("device", len(ds.all)), plan: plan, since: time.Now()}
	d.away, d.right = d.plan != staysAway, []string{offline}
	login := h.Login{ID: d.id, Version: pick(ds.random, h.Versions...), Resume: ds.random.IntN(2) == 0}
	login.Will = &h.Message{Topic: statusRoot + d.id, Payload: offline, QoS: pick[byte](ds.random, 0, 1, 2), Retain: true}
	d.conn = ds.connectTo(to, login)
	d.conn.Retain(statusRoot+d.id, online)
	ds.all = append(ds.all, d)
}

// connectTo tries again where a slow machine has cost a node its leader.
func (ds *devices) connectTo(b *h.Broker, login h.Login) (c *h.Client) {
	h.Eventually(ds.t, "a device to connect", func() bool {
		c = b.Dial()
		code := c.Connect(login).Code
		if code != 0 && !slices.Contains(unavailableCodes, code) {
			ds.t.Fatalf("connect as %q: %v", login.ID, c.Connack)
		}
		return code == 0
	})
	return c
}

// dropSurvivors has the devices whose connections have outlasted a cluster's fault go away by themselves.
func (ds *devices) dropSurvivors() {
	for _, d := range only(ds.all, func(d *device) bool { return d.conn != nil }) {
		err := d.conn.Write(h.Message{Topic: "marker/" + d.id, QoS: 1}.Encode(d.conn.Version, d.conn.NextID()))
		if err == nil {
			_, err = d.conn.Read(h.PUBACK)
		}
		if err == nil {
			d.plan, d.away = dropsLater, false
		}
		d.conn.Drop()
		d.conn = nil
	}
}

// comeBack leaves some devices away for another kill, unless all are to come.
func (ds *devices) comeBack(all bool) {
	for _, d := range ds.all {
		if !d.away || !all && ds.random.IntN(3) == 0 {
			continue
		}
		if d.away = false; d.plan == returnsAsNew {
			c := ds.connectTo(ds.broker.serving(), h.Login{})
			c.Retain(statusRoot+d.id, again)
			c.Drop()
			d.right = []string{again}
			continue
		}
		ds.connectTo(ds.broker.serving(), h.Login{ID: d.id}).Drop()
		if d.right = []string{online}; time.Since(d.since) >= willGrace {
			d.right = append(d.right, offline)
		}
	}
}

// check waits for the wills of those that stayed away. Any other would be due at the same time.
func (ds *devices) check(v *checkResult) {
	watcher, states := ds.connectTo(ds.broker.serving(), h.Login{}), map[string]string{}
	isWrong := func(d *device) bool { return !slices.Contains(d.right, states[statusRoot+d.id]) }
	read := func() {
		for _, p := range watcher.Subscribe(1, statusRoot+"#").Drain() {
			states[p.Topic] = p.Payload
		}
	}
	for began := time.Now(); time.Since(began) < h.Timeout; time.Sleep(100 * time.Millisecond) {
		if read(); !slices.ContainsFunc(ds.all, func(d *device) bool { return slices.Equal(d.right, []string{offline}) && isWrong(d) }) {
			break
		}
	}
	read()
	for _, d := range ds.all {
		if v.counts.add("retained wills from before a kill, whose device", string(d.plan)); isWrong(d) {
			v.report(badValue, func() string {
				return fmt.Sprintf("for %s, which %s after a kill: got %q, wanted one of %q", d.id, d.plan, states[statusRoot+d.id], d.right)
			})
		}
	}
}
