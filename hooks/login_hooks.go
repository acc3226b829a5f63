package hooks

import (
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
)

// LoginHooks makes the built-in hooks that log clients in, for the MQTT listeners and the HTTP port alike.
// It has what they keep across reloads.
type LoginHooks struct {
	// Users must be set before the first login.
	Users StoredUsers

	log       *slog.Logger
	passwords *access.Passwords
}

func newLoginHooks(log *slog.Logger) *LoginHooks {
	return &LoginHooks{log: log, passwords: access.NewPasswords()}
}

// Open returns the hooks of the auth section or a realm, in the order in which they are tried after the password file.
func (l *LoginHooks) Open(realm string, s *access.Settings) ([]access.Method, error) {
	methods := []access.Method{storedLogin{l, realm}}
	if s.JWT != nil {
		hook, err := newTokenLogin(*s.JWT, l.reporter(realm, "cannot fetch the keys for tokens"))
		if err != nil {
			return nil, fmt.Errorf("jwt: %w", err)
		}
		methods = append(methods, hook)
	}
	if s.HTTP != nil {
		hook, err := newServiceLogin(*s.HTTP, l.reporter(realm, "the login service has failed"))
		if err != nil {
			return nil, fmt.Errorf("http: %w", err)
		}
		methods = append(methods, hook)
	}
	return methods, nil
}

// reporter logs why a hook cannot decide, which is more than a client that has not logged in should be told.
func (l *LoginHooks) reporter(realm, what string) func(error) {
	log, limit := l.log, &rate.Sometimes{Interval: 10 * time.Second}
	if realm != "" {
		log = log.With("realm", realm)
	}
	return func(err error) { limit.Do(func() { log.Error(what, "cause", message.Clip(err.Error())) }) }
}
