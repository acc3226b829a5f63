package link

import (
	"time"

	"golang.org/x/time/rate"
)

// newLimiter lets no second hold more than perSecond messages. Zero means no limit.
func newLimiter(perSecond int) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, 1)
	}
	// A burst spares a high rate a timer for each message, and is taken out of the rate.
	extra := perSecond / 50
	return rate.NewLimiter(rate.Limit(perSecond-extra), 1+extra)
}

// rateDelay is how long max_rate holds the next message back.
func (s *session) rateDelay() time.Duration {
	limiter := s.link.limiter
	if limiter.Limit() == rate.Inf {
		return 0
	}
	return time.Duration(max(1-limiter.Tokens(), 0) / float64(limiter.Limit()) * float64(time.Second))
}

// withinRate reports whether a message may go now. If not, the session is woken when one may.
func (s *session) withinRate() bool {
	delay := s.rateDelay()
	if delay > 0 {
		s.rateOpens = time.After(delay)
	}
	return delay == 0
}
