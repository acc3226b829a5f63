package integration

import (
	"net/http"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func TestHeadersStayHiddenAndAnEditedURLKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	hook, nobody := egresstest.NewWebhook(t, egresstest.Status(http.StatusOK)), "http://"+egresstest.NewRelay(t).Address
	config := func(url string) string {
		return "rules:\n  - push:\n      topic: 'file/{m}'\n      url: '" + url + "/{m}'\n      headers: {X-Key: '${KEY}'}\n"
	}
	b := h.Start(t, h.Options{Config: config(nobody), Env: []string{"KEY=" + secretMark}})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{ID: "pump"})
	c.Pub("file/a", "waited")
	b.WriteFile("config.yaml", config(hook.URL))
	mustReload(b)
	first := hook.Wait(1)[0]
	arrived, _ := time.Parse(time.RFC3339, first.Header.Get("Vtmq-Time"))
	h.EqualSlices(t, "the request", []string{first.Path, first.Body, first.Header.Get("X-Key"), first.Header.Get("Vtmq-Client")}, []string{"/a", "waited", secretMark, "pump"})
	h.Equal(t, "its time is recent", time.Since(arrived).Abs() < time.Hour, true)
	h.Equal(t, "rules", len(w.list()), 1)

	made := []string{"push", "cli/{m}", hook.URL + "/{m}", "--headers", "Authorization: Bearer " + secretMark, "--headers", "B: c", "--batch", "10", "--concurrency", "2"}
	shown := b.MustCLI(append(made, "--dry-run")...)
	h.Equal(t, "requests after a dry run", len(hook.Wait(1)), 1)
	id := w.make(made...)
	listed := b.MustCLI("rules", "--yaml")
	h.Contains(t, "the listing", listed, `/{m}", headers: {"Authorization": "(hidden)", "B": "(hidden)"}, batch: 10, concurrency: 2`)
	b.WriteFile("listed.yaml", listed)
	h.Contains(t, "applying the listing", b.MustCLI("apply", "listed.yaml"), "already in force")
	edit := func(url string) h.Reply {
		return c.Control("push", `{"topic":"cli/#","url":"`+url+`","headers":{"Authorization":"(hidden)"},"replaces":"`+id+`"}`)
	}
	h.Contains(t, "an edit to another host", edit(nobody).Error, "put the real one")
	h.Equal(t, "what an edit replaces", edit(hook.URL+"/new").Replaced, id)
	c.Pub("cli/a", "1")
	h.Equal(t, "the header after the edit", hook.Wait(2)[1].Header.Get("Authorization"), "Bearer "+secretMark)

	shown += listed + b.MustCLI("rules") + b.MustCLI("rules", "--json") + b.MustCLI("history", "--json") + b.MustCLI("undo", "--dry-run") + b.Log() +
		b.CLI("push", "t", hook.URL, "--headers", secretMark).Stderr
	if strings.Contains(shown, secretMark) {
		t.Errorf("a secret is shown in:\n%s", shown)
	}
}
