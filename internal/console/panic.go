package console

import "net/http"

// exitOnPanic runs each request on a goroutine of its own, where net/http cannot recover from a
// panic. That may have left one of the broker's locks held, so the process must exit.
func exitOnPanic(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done := make(chan struct{})
		go func() {
			next.ServeHTTP(w, r)
			close(done)
		}()
		<-done
	})
}
