package flows

import (
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/routing"
)

const (
	// Memory is the least time for which a device that has fallen silent stays in the graph.
	Memory = time.Minute
	// longestInterval is the longest time between two messages from which a rate is worked out.
	longestInterval = 15 * time.Minute
)

type sourceKey struct{ publisher, user, plan string }

// A source is one publisher's messages on one name, over all its connections and plans. Its rate is taken over
// the time between the windows in which it sends, so that of a slow device is as steady as that of a fast one.
type source struct {
	rate   float64
	span   float64   // the seconds over which rate was taken
	active time.Time // the end of the last window with a message
	// interval is the time from the one before, or 0 if there was none. first is then the number of its messages.
	interval time.Duration
	first    int64
	weight   float64 // the Recent of all its plans
}

// endWindow takes the count of a window of so many seconds. watched is how long traffic has been measured.
func (s *source) endWindow(count int64, now time.Time, seconds float64, watched time.Duration) {
	switch silence := now.Sub(s.active); {
	case count > 0 && !s.active.IsZero():
		// Messages do not keep step with windows, so earlier intervals count too, unless the pace has changed.
		earlier := s.span / 2
		if silence > 3*s.interval || s.interval > 3*silence {
			earlier = 0
		}
		s.span = earlier + max(silence.Seconds(), seconds)
		s.rate, s.active, s.interval = (s.rate*earlier+float64(count))/s.span, now, silence
	case count > 1:
		s.rate, s.active, s.first = float64(count)/seconds, now, count
	case count == 1:
		s.active, s.first = now, 1
		fallthrough
	case s.interval == 0:
		// All that is known is that it has sent these while it was watched. Over a fleet of slow devices, that adds up to the true rate.
		s.rate = float64(s.first) / max(min(watched, Memory).Seconds(), seconds)
	case silence > 2*s.interval+maxWindow:
		s.rate = 0
	}
}

// shownFor is how long the source may be silent before it leaves the graph.
func (s *source) shownFor() time.Duration { return max(Memory, min(3*s.interval, longestInterval)) }

// A flow is the part of a source's messages that went by one plan.
type flow struct {
	source  *source
	metered *routing.Plan
	// sighting has the plan that is drawn. That is the metered one until routing changes.
	sighting routing.Sighting
	active   time.Time
}

func (f *flow) rate() float64 { return f.rateOf(&f.metered.Meter) }

// rateOf is the rate of the messages that pass a meter of the metered plan.
func (f *flow) rateOf(meter *delivery.Meter) float64 {
	if f.source.weight == 0 {
		return 0
	}
	return f.source.rate * meter.Recent / f.source.weight
}
