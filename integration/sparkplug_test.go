package integration

import (
	"encoding/base64"
	"os/exec"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	sp "github.com/vtmq/vtmq/internal/sparkplug/sparkplugtest"
)

const deviceBirth, deviceData = "spBv1.0/works/DBIRTH/edge/pump", "spBv1.0/works/DDATA/edge/pump"

// copyMetrics gives each metric a plain topic, and returns the rule's ID.
func copyMetrics(t *testing.T, b *h.Broker) string {
	t.Helper()
	return h.ParseReply(t, b.MustCLI("copy", "spBv1.0/{group}/DDATA/{node}/{device}", "plant/{node}/{device}/{key}", "--decode", "sparkplug", "--json")).ID
}

// encodedBy runs a script that prints a birth and a data message.
func encodedBy(t *testing.T, script *exec.Cmd) (birth, data string) {
	t.Helper()
	script.Stderr = t.Output()
	out, err := script.Output()
	if err != nil {
		t.Fatal(err)
	}
	decode := func(line string) string {
		payload, err := base64.StdEncoding.DecodeString(line)
		if err != nil {
			t.Fatal(err)
		}
		return string(payload)
	}
	birth, data, _ = strings.Cut(string(out), "\n")
	return decode(birth), decode(data)
}

func TestSparkplugFromRealLibrariesGetsPlainTopicsAcrossAKill(t *testing.T) {
	t.Parallel()
	scalars := []string{
		"int8 -128", "int16 -32768", "int32 -2147483648", "int64 -9223372036854775807",
		"uint8 255", "uint16 65535", "uint32 4294967295", "uint64 18446744073709551615",
		"float -21.7", "double 0.30000000000000004", "nan null", "null null", "Inputs/boolean false",
		"string 21 °C", "text a\nb", "uuid 0b6f6f5e-3c1d-4e0a-9a51-7d2f4c8e1a90", "datetime 1700000000123", "bytes AP8=", "file aGk=",
	}
	run := func(t *testing.T, script *exec.Cmd, others ...string) {
		birth, data := encodedBy(t, script)
		b := h.Start(t, h.Options{})
		b.Connect(h.Login{}).Pub(deviceBirth, birth)
		b.Crash()

		copyMetrics(t, b)
		b.MustCLI("copy", deviceData, "details", "--decode", "sparkplug",
			"--map", `[.uint64 - 1, ($sparkplug | .device, .seq, .timestamp, (.metrics.int8 | .type, .timestamp))]`)
		plain, raw := b.Connect(h.Login{}).Subscribe(1, "plant/#", "details"), b.Connect(h.Login{}).Subscribe(1, "spBv1.0/#")
		b.Connect(h.Login{}).Pub(deviceData, data)
		want := []string{`details [18446744073709551614,"pump",1,1700000001000,"Int8",1700000000500]`}
		for _, metric := range slices.Concat(scalars, others) {
			want = append(want, "plant/edge/pump/"+metric)
		}
		plain.WantUnordered(want...)
		raw.Want(deviceData + " " + data)
	}
	t.Run("Tahu", func(t *testing.T) {
		t.Parallel()
		run(t, h.Node(t, "sparkplug-payload", "testdata/sparkplug_tahu.js"),
			`dataset [{"name":"mix","step":-1},{"name":"heat","step":2}]`, `template {"rpm":-900}`)
	})
	t.Run("pysparkplug", func(t *testing.T) {
		t.Parallel()
		run(t, h.Python(t, "pysparkplug", "testdata/sparkplug_python.py"),
			"int8s [-128,127]", "int16s [-32768,255]", "int32s [-1,65535]", "int64s [-9223372036854775807,4294967295]",
			"uint8s [255,0]", "uint16s [65535,1]", "uint32s [4294967295,1]", "uint64s [18446744073709551615,1]",
			"floats [0.1,-21.7]", "doubles [0.1,-1e+300]", "booleans [false,true,false,false,false,false,false,false,true]",
			`strings ["a","","é"]`, "datetimes [1700000000123]")
	})
}

// birthOf gives alias 1 to a metric, and minusOne is a value for that.
func birthOf(metric string) string { return sp.Born(metric, 1, sp.Int8) }

var minusOne = sp.Metric(sp.Alias(1), sp.IntValue(0xff))

func TestAnUnknownSparkplugAliasIsSetAsideUntilItsBirth(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	id := copyMetrics(t, b)
	plain, device := b.Connect(h.Login{}).Subscribe(1, "plant/#"), b.Connect(h.Login{})
	b.MustCLI("explain", deviceBirth, birthOf("explained"))
	device.Pub(deviceData, minusOne)
	plain.Want()
	wantParts(t, b.MustCLI("drops", "--json"), "map_failed", "alias 1 is unknown")
	wantParts(t, b.MustCLI("aside", id), "alias 1 is unknown")

	device.Pub(deviceBirth, birthOf("level"))
	b.MustCLI("resend", id)
	h.Equal(t, "the resent message", plain.Receive().Line(), "plant/edge/pump/level -1")
}

func TestEachTenantHasItsOwnSparkplugBirths(t *testing.T) {
	t.Parallel()
	b := h.Start(t, tenantOptions())
	addTenants(b, "acme", "globex").MustControl("copy", `{"from":"$tenant/{t}/spBv1.0/+/DDATA/#","to":"$tenant/{t}/plant/{key}","decode":"sparkplug"}`)
	devices := map[string]*h.Client{"acme": nil, "globex": nil}
	for name := range devices {
		devices[name] = b.Connect(asUser(name, "edge")).Subscribe(1, "plant/#")
		devices[name].Pub(deviceBirth, birthOf(name))
	}
	for name, device := range devices {
		device.Pub(deviceData, minusOne)
		device.Want("plant/" + name + " -1")
	}
}

func TestSparkplugBirthsOutlastAFailoverAndABackup(t *testing.T) {
	t.Parallel()
	wantDecoded := func(b *h.Broker) {
		t.Helper()
		plain := b.Connect(h.Login{}).Subscribe(1, "plant/#")
		b.Connect(h.Login{}).Pub(deviceData, minusOne)
		plain.Want("plant/edge/pump/level -1")
	}
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, _ := c.roles()
	copyMetrics(t, follower)
	follower.Connect(h.Login{}).Pub(deviceBirth, birthOf("level"))
	leader.Stop()
	h.Eventually(t, "another leader", func() bool {
		view := c.view(follower)
		return view.Available && view.Leader != c.name(leader)
	})
	wantDecoded(follower)

	restored := h.Prepare(t, h.Options{Flags: []string{"--data", "restored"}})
	follower.MustCLI("backup", restored.Path("vtmq.backup"))
	follower.MustCLI("restore", restored.Path("vtmq.backup"), "--data", restored.Path("restored"))
	restored.Start()
	wantDecoded(restored)
}

func TestAResentSparkplugBirthDoesNotReplaceANewerOne(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	copyMetrics(t, b)
	op := b.Connect(h.Login{})
	op.MustControl("copy", `{"from":"`+deviceBirth+`","to":"born","decode":"sparkplug","map":"if has(\"old\") then error end"}`)
	op.Pub(deviceBirth, birthOf("old"))
	op.Pub(deviceBirth, birthOf("new"))
	id := op.MustControl("copy", `{"from":"`+deviceBirth+`","to":"born","decode":"sparkplug"}`).ID
	app := b.Connect(h.Login{}).Subscribe(1, "born", "plant/#")
	b.MustCLI("resend", id)
	op.Pub(deviceData, minusOne)
	app.Want(`born {"old":null}`, "plant/edge/pump/new -1")
}
