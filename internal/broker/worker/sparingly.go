package worker

import "time"

// Sparingly runs work whose cost grows with the broker, each second if it is quick. Otherwise it leaves out
// turns, so that work takes a hundredth of a core, but never for more than ten seconds.
func (g *Group) Sparingly(work func()) {
	var next time.Time
	g.Every(time.Second, func() {
		if began := time.Now(); !began.Before(next) {
			work()
			next = time.Now().Add(min(100*time.Since(began), 10*time.Second))
		}
	})
}
