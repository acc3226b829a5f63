package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestLoginService(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q struct{ Client, User, Password, Address string }
		switch err := json.NewDecoder(r.Body).Decode(&q); {
		case err != nil || q.Address != "127.0.0.1" || q.User == "admin" || q.User == "stored" || q.User == "mistyped":
			t.Errorf("the service was asked %+v (%v)", q, err)
		case q.Password != passwordOf(q.User):
			w.WriteHeader(http.StatusUnauthorized)
		case q.User == "dev":
			fmt.Fprintf(w, `{"tenant":"acme","acl":["topic up/%s"]}`, q.Client)
		}
	}))
	defer service.Close()
	b := h.Start(t, h.Options{Config: adminOnly + "  operators: [root]\n  http: {url: '" + service.URL + "', operators: [boss], cache_for: 0}\n", HTTP: true})
	admin := b.Connect(asUser("admin", "admin")).Subscribe(1, "$tenant/#")
	storeUser(admin, "stored")

	dev := b.Connect(asUser("dev", "d1"))
	dev.Pub("up/d1", "allowed")
	wantPuback(t, dev, "up/d2", rcNotAuthorized)
	admin.Want("$tenant/acme/up/d1 allowed")
	for _, user := range []string{"dev", "admin", "stored"} {
		wantConnack(t, b, h.Login{User: user, Password: "wrong"}, rcBadLogin)
	}
	wantConnack(t, b, asUser("root", ""), rcNotAuthorized)
	wantCommandRefused(t, b.Connect(asUser("ann", "a")), "users", `{}`, "only an operator")
	apiCall{command: "status", body: "{}", user: "boss"}.want(t, b, http.StatusOK)
	apiCall{command: "status", body: "{}", user: "mistyped"}.want(t, b, http.StatusUnauthorized)

	service.Close()
	wantConnack(t, b, asUser("dev", "d1"), rcUnavailable)
	b.WaitLog("the login service has failed")
	mustReload(b)
	dev.Ping()
	b.WriteFile("config.yaml", adminOnly)
	mustReload(b)
	wantCutOff(t, dev)
}
