package integration

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode().Perm()&0o077 != 0 {
		t.Errorf("%s has the mode %v", path, info.Mode())
	}
}

func TestSignalStopsTheBrokerWhateverItsClientsDo(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{HTTP: true, Listen: h.WithWebSocket, Config: "limits: {connect_timeout: 1h}"})
			b.Dial()
			h.OpenWebSocket(t, b.URL("ws"))
			stalled := h.Login{ID: "stalled", Resume: true}
			reader := b.Connect(stalled).Subscribe(1, "t")
			if err := reader.Conn.(*net.TCPConn).SetReadBuffer(4096); err != nil {
				t.Fatal(err)
			}
			pub := b.Connect(h.Login{})
			const backlog = 6
			for i := range backlog {
				pub.Pub("t", fmt.Sprint(i, " ", strings.Repeat("x", 1<<20)))
			}

			b.Signal(signal)
			const serverShuttingDown = 0x8B
			wantReason(t, "the DISCONNECT", pub.WaitClosed(), serverShuttingDown)
			if code := b.Wait(); code != 0 || len(b.LogLines("level=ERROR")) > 0 {
				t.Errorf("exit %d with the errors %q", code, b.LogLines("level=ERROR"))
			}
			b.Start()
			for i, m := range b.Connect(stalled).ReceiveN(backlog) {
				if !strings.HasPrefix(m.Payload, fmt.Sprint(i, " ")) {
					t.Errorf("got %v, want message %d", m, i)
				}
			}
		})
	}
}

func TestWillsFireAfterARestartUnlessTheClientReturns(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*h.Broker){"crash": (*h.Broker).Crash, "stop": (*h.Broker).Restart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			watcher := h.Login{ID: "watcher", Resume: true}
			b.Connect(watcher).Subscribe(1, "gone/#").Disconnect()
			withWill := func(login h.Login, props ...h.Prop) *h.Client {
				login.Will = &h.Message{Topic: "gone/" + login.ID, Payload: login.ID, QoS: 1, Props: props}
				return b.Connect(login)
			}
			withWill(h.Login{ID: "clean", Version: h.V311})
			withWill(h.Login{ID: "persistent", Resume: true})
			withWill(h.Login{ID: "polite", Resume: true}).Disconnect()
			returning := []h.Login{{ID: "back-clean", Version: h.V311}, {ID: "back-persistent", Resume: true}}
			for _, login := range returning {
				withWill(login)
			}
			// Its delay outlasts the grace, so any will that fires wrongly comes before it.
			withWill(h.Login{ID: "last", Resume: true}, h.WillDelay.Int(13))

			restart(b)
			for _, login := range returning {
				withWill(login)
			}
			c := b.Connect(watcher)
			got := h.Lines(c.ReceiveN(3))
			if slices.Sort(got); !slices.Equal(got, []string{"gone/clean clean", "gone/last last", "gone/persistent persistent"}) {
				t.Errorf("the wills were %q, want those of the three clients that stayed away", got)
			}
			c.Want()
		})
	}
}

func TestSecondBrokerOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	first := h.Start(t, h.Options{})
	c := first.Connect(h.Login{})
	c.Retain("before", "1")
	wantStartRefused(t, h.Prepare(t, h.Options{Flags: []string{"--data", first.Path("data")}}), first.Path("data"), "another vtmq")
	c.Retain("after", "2")
	first.Crash()
	first.Connect(h.Login{}).Subscribe(1, "#").WantUnordered("before 1", "after 2")
}

func TestPortInUseIsNamed(t *testing.T) {
	t.Parallel()
	first := h.Start(t, h.Options{HTTP: true})
	wantStartRefused(t, h.Prepare(t, h.Options{Listen: []string{first.Address("mqtt")}}), first.Address("mqtt"), "in use")
	wantStartRefused(t, h.Prepare(t, h.Options{Flags: []string{"--http", first.Address("http")}}), first.Address("http"), "--http off")
}

func TestDataFolderIsPrivate(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	wantPrivate(t, b.Path("data"))
	b.Stop()
	if err := os.Chmod(b.Path("data"), 0o755); err != nil {
		t.Fatal(err)
	}
	b.Start()
	wantPrivate(t, b.Path("data"))
}

func TestVersionAndShellCompletion(t *testing.T) {
	t.Parallel()
	run := func(args ...string) h.Result { return h.Run(t, h.Command{Args: args}) }
	wantExit(t, run("version"), 0, "vtmq ", runtime.GOOS+"/"+runtime.GOARCH)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		wantExit(t, run("completion", shell), 0, "vtmq", "__complete")
	}
	wantExit(t, run("__complete", "for"), 0, "forward")
	wantExit(t, run("__complete", "serve", "--li"), 0, "--listen")
}
