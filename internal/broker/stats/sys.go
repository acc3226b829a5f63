package stats

import (
	"math"
	"runtime/metrics"
	"strconv"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// sysRoot is what the names of a SysPublisher begin with.
const sysRoot = virtualtopic.System + "/broker/"

// A SysPublisher keeps the retained values under $SYS/broker/ current, using the names
// that Mosquitto uses. Only values that have changed are published.
type SysPublisher struct {
	version  string
	publish  func(name, value string)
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

// NewSysPublisher returns one that gives each value that has changed to publish, with its topic.
func NewSysPublisher(version string, publish func(name, value string)) *SysPublisher {
	return &SysPublisher{version: version, publish: publish, last: map[string]string{}, loads: map[string]*load{}}
}

// Publish is to be called each SampleEvery.
func (p *SysPublisher) Publish(f Snapshot) {
	dropped := f.Dropped()
	for reason, count := range f.Drops {
		p.number("drops/"+message.Drop(reason).String(), count)
	}
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	p.mostHeap = max(p.mostHeap, int64(heap[0].Value.Uint64()))

	p.text("version", "vtmq version "+p.version)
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

func (p *SysPublisher) flow(direction string, t Counts) {
	p.number("bytes/"+direction, t.Bytes)
	p.number("messages/"+direction, t.Packets)
	p.number("publish/messages/"+direction, t.Publishes)
	p.number("publish/bytes/"+direction, t.PayloadBytes)
	p.load("bytes/"+direction, t.Bytes)
	p.load("messages/"+direction, t.Packets)
	p.load("publish/"+direction, t.Publishes)
}

func (p *SysPublisher) load(name string, count int64) {
	if p.loads[name] == nil {
		p.loads[name] = &load{}
	}
	l := p.loads[name]
	rate := float64(count-l.count) / SampleEvery.Minutes()
	l.count = count
	for i, minutes := range loadMinutes {
		l.averages[i] = rate + (l.averages[i]-rate)*math.Exp(-SampleEvery.Minutes()/float64(minutes))
		p.text("load/"+name+"/"+strconv.Itoa(minutes)+"min", strconv.FormatFloat(l.averages[i], 'f', 2, 64))
	}
}

func (p *SysPublisher) number(name string, value int64) {
	p.text(name, strconv.FormatInt(value, 10))
}

func (p *SysPublisher) text(name, value string) {
	if p.last[name] == value {
		return
	}
	p.last[name] = value
	p.publish(sysRoot+name, value)
}
