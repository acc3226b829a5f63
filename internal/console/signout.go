package console

import "net/http"

// A browser cannot be told to forget a Basic login, but it keeps only the last one that has worked. So the console
// signs out by logging in as nobody, which works here and nowhere else.

// nobody is that login's user name, and its password.
const nobody = "signed-out"

func isNobody(r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	return user == nobody && password == nobody
}

// signOut refuses every other login, which makes the browser try the one that the page has given it.
func signOut(w http.ResponseWriter, r *http.Request) {
	if w.Header().Set("Cache-Control", "no-store"); isNobody(r) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("WWW-Authenticate", challenge)
	w.WriteHeader(http.StatusUnauthorized)
}

// signedOut tells the page whether the browser has stopped sending a login. It asks for none.
func signedOut(w http.ResponseWriter, r *http.Request) {
	if w.Header().Set("Cache-Control", "no-store"); isNobody(r) || r.Header.Get("Authorization") == "" {
		w.WriteHeader(http.StatusNoContent)
	} else {
		w.WriteHeader(http.StatusConflict)
	}
}
