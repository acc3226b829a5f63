package integration

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"os"
	"path/filepath"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

var meter = h.Login{ID: "meter", Resume: true}

// stockedBroker has a rule, a retained value, and three messages that wait for meter.
func stockedBroker(t *testing.T) *h.Broker {
	t.Helper()
	b := h.Start(t, h.Options{})
	b.MustCLI("forward", "old/#", "new/#")
	b.Connect(meter).Subscribe(1, "readings").Disconnect()
	c := b.Connect(h.Login{})
	c.Retain("boiler", "setpoint=21.5")
	for _, payload := range []string{"first", "second", "third"} {
		c.Pub("readings", payload)
	}
	c.Disconnect()
	return b
}

func dataFiles(t *testing.T, b *h.Broker, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(b.Path("data"), pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("the store has no %s: %v", pattern, err)
	}
	return paths
}

// flipBit changes the first byte of a text, wherever the store's files of one kind have it.
func flipBit(t *testing.T, b *h.Broker, pattern, text string) {
	t.Helper()
	found := false
	for _, path := range dataFiles(t, b, pattern) {
		data, err := os.ReadFile(path)
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			data[at] ^= 4
			found, err = true, os.WriteFile(path, data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !found {
		t.Fatalf("no %s holds %q", pattern, text)
	}
}

func fileSums(t *testing.T, b *h.Broker) map[string][sha256.Size]byte {
	t.Helper()
	sums := map[string][sha256.Size]byte{}
	for _, path := range dataFiles(t, b, "*") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sums[path] = sha256.Sum256(data)
	}
	return sums
}

func TestDamagedStoreIsRefusedUntouchedAndSalvaged(t *testing.T) {
	t.Parallel()
	remove := func(pattern string) func(*testing.T, *h.Broker) {
		return func(t *testing.T, b *h.Broker) {
			if err := os.Remove(dataFiles(t, b, pattern)[0]); err != nil {
				t.Fatal(err)
			}
		}
	}
	all := []string{"readings first", "readings second", "readings third"}
	for name, test := range map[string]struct {
		stop     func(*h.Broker)
		damage   func(*testing.T, *h.Broker)
		names    string
		salvaged []string
	}{
		"no MANIFEST": {(*h.Broker).Stop, remove("MANIFEST"), "MANIFEST", all},
		"MANIFEST cut between records": {(*h.Broker).Stop, func(t *testing.T, b *h.Broker) {
			if err := os.Truncate(dataFiles(t, b, "MANIFEST")[0], 16); err != nil {
				t.Fatal(err)
			}
		}, "MANIFEST", all},
		"changed table": {(*h.Broker).Stop, func(t *testing.T, b *h.Broker) { flipBit(t, b, "*.sst", "21.5") }, ".sst", nil},
		"changed memtable": {
			(*h.Broker).Kill, func(t *testing.T, b *h.Broker) { flipBit(t, b, "*.mem", "second") }, ".mem", []string{"readings first", "readings third"},
		},
		"no memtable": {(*h.Broker).Kill, remove("*.mem"), ".mem", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := stockedBroker(t)
			test.stop(b)
			test.damage(t, b)
			before := fileSums(t, b)
			if b.TryStart() {
				t.Fatalf("the broker started:\n%s", b.Log())
			}
			h.Equal(t, "the exit code", b.Wait(), 1)
			h.Contains(t, "the refusal", b.Log(), "damaged", test.names, "vtmq verify")

			report := b.CLI("verify")
			wantExit(t, report, 1, "--salvage")
			h.Contains(t, "the report", report.Stdout, test.names)
			wantExit(t, b.CLI("verify", "--salvage", "saved"), 0, "vtmq serve --data saved")
			h.Equal(t, "whether the files are as they were", maps.Equal(fileSums(t, b), before), true)

			wantExit(t, b.CLI("verify", "--data", "saved"), 0, "no damage")
			b.Options.Flags = []string{"--data", "saved"}
			b.Start()
			h.EqualSlices(t, "the salvaged messages", h.Lines(b.Connect(meter).Drain()), test.salvaged)
		})
	}
}

func TestVerifyWantsAStoppedStore(t *testing.T) {
	t.Parallel()
	b := stockedBroker(t)
	wantExit(t, b.CLI("verify"), 1, "another vtmq is using this folder")
	wantExit(t, b.CLI("verify", "--data", "nowhere"), 1, "holds no store")
	b.Kill()
	wantExit(t, b.CLI("verify"), 0, "no damage")
	wantExit(t, b.CLI("verify", "--salvage", "data"), 1, "already holds a store")
}
