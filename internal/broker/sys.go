package broker

import (
	"math"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	figuresEvery = 2 * time.Second
	figuresRoot  = virtualtopic.System + "/broker/"
)

// A figurePublisher keeps the retained values under $SYS/broker/ current, using the names
// that Mosquitto uses. Only values that have changed are published.
type figurePublisher struct {
	publisher
	last     map[string]string
	loads    map[string]*load
	mostHeap int64
}

// A load is a counter's rate a minute, averaged over each of loadMinutes.
type load struct {
	count    int64
	averages [len(loadMinutes)]float64
}

var loadMinutes = [...]int{1, 5, 15}

func newFigurePublisher(b *Broker) *figurePublisher {
	return &figurePublisher{publisher: publisher{broker: b}, last: map[string]string{}, loads: map[string]*load{}}
}

func (p *figurePublisher) publish() {
	defer p.flush()
	f := p.broker.Stats()
	p.broker.samples.add(f)
	dropped := f.Dropped()
	for reason, count := range f.Drops {
		p.number("drops/"+message.Drop(reason).String(), count)
	}
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	p.mostHeap = max(p.mostHeap, int64(heap[0].Value.Uint64()))

	p.text("version", "vtmq version "+p.broker.version)
	p.text("uptime", strconv.Itoa(int(f.Uptime.Seconds()))+" seconds")
	p.number("clients/connected", f.Connected)
	p.number("clients/active", f.Connected)
	p.number("clients/disconnected", f.Sessions-f.Connected)
	p.number("clients/inactive", f.Sessions-f.Connected)
	p.number("clients/total", f.Sessions)
	p.number("clients/maximum", f.MostConnected)
	p.number("clients/expired", f.ExpiredSessions)
	p.number("subscriptions/count", f.Subscriptions)
	p.number("rules/count", f.Rules)
	p.number("conditions/failures", f.ConditionFailures)
	p.number("catalogue/count", f.Topics)
	p.number("held messages/count", f.Held)
	p.number("retained messages/count", f.Retained)
	p.number("messages/stored", f.Retained+f.Queued)
	p.number("store/messages/count", f.Retained+f.Queued)
	p.number("store/messages/bytes", f.StoreBytes)
	p.number("heap/current", int64(heap[0].Value.Uint64()))
	p.number("heap/maximum", p.mostHeap)
	p.number("publish/messages/dropped", dropped)
	p.load("publish/dropped", dropped)
	p.load("connections", f.Connections)
	p.flow("received", f.Received)
	p.flow("sent", f.Sent)
}

func (p *figurePublisher) flow(direction string, t stats.Counts) {
	p.number("bytes/"+direction, t.Bytes)
	p.number("messages/"+direction, t.Packets)
	p.number("publish/messages/"+direction, t.Publishes)
	p.number("publish/bytes/"+direction, t.PayloadBytes)
	p.load("bytes/"+direction, t.Bytes)
	p.load("messages/"+direction, t.Packets)
	p.load("publish/"+direction, t.Publishes)
}

func (p *figurePublisher) load(name string, count int64) {
	if p.loads[name] == nil {
		p.loads[name] = &load{}
	}
	l := p.loads[name]
	rate := float64(count-l.count) / figuresEvery.Minutes()
	l.count = count
	for i, minutes := range loadMinutes {
		l.averages[i] = rate + (l.averages[i]-rate)*math.Exp(-figuresEvery.Minutes()/float64(minutes))
		p.text("load/"+name+"/"+strconv.Itoa(minutes)+"min", strconv.FormatFloat(l.averages[i], 'f', 2, 64))
	}
}

func (p *figurePublisher) number(name string, value int64) {
	p.text(name, strconv.FormatInt(value, 10))
}

func (p *figurePublisher) text(name, value string) {
	if p.last[name] == value {
		return
	}
	p.last[name] = value
	p.broker.retainMu.Lock()
	defer p.broker.retainMu.Unlock()
	m := &message.Message{Payload: []byte(value), Retain: true}
	p.subject.Begin(m, "", "")
	p.send(p.makePlan(figuresRoot+name), m, nil)
}
