package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestMosquittoClientsInEveryVersion(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, version := range []string{"31", "311", "5"} {
		session := []string{"-V", version, "-c", "-i", "sub" + version, "-q", "2", "-t", version + "/#"}
		b.MustMosquitto("mosquitto_sub", append(session, "-E")...)
		b.MustMosquitto("mosquitto_pub", "-V", version, "-q", "1", "-t", version+"/温度", "-m", "queued")
		b.MustMosquitto("mosquitto_pub", "-V", version, "-q", "1", "-t", version+"/a b", "-m", "too")
		h.Equal(t, "output in "+version, b.MustMosquitto("mosquitto_sub", append(session, "-C", "2", "-F", "%q %t %p")...),
			fmt.Sprintf("1 %[1]s/温度 queued\n1 %[1]s/a b too\n", version))
		b.MustMosquitto("mosquitto_pub", "-V", version, "-q", "2", "-r", "-t", "kept", "-m", version)
		h.Equal(t, "retained value", b.MustMosquitto("mosquitto_sub", "-V", version, "-q", "2", "-t", "kept", "-C", "1", "-F", "%q %r %p"), "2 1 "+version+"\n")
	}
}

func TestMosquittoClientsSendCommands(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, way := range [][]string{{"-e", "$ctrl/reply"}, {"-e", "$ctrl/reply", "-V", "311"}, {"-e", "my/answers"}} {
		output := b.MustMosquitto("mosquitto_rr", append(way, "-t", "$ctrl/forward", "-m", `{"from":"old/#","to":"new/#"}`)...)
		h.Equal(t, fmt.Sprint("ID with ", way), h.ParseReply(t, output).ID, "r1")
	}
	sub := b.Connect(h.Login{}).Subscribe(1, "#")
	b.MustMosquitto("mosquitto_pub", "-i", "d7", "-q", "1", "-t", "$ctrl/bind", "-m", `{"to":"plant/d7/#"}`)
	b.MustMosquitto("mosquitto_pub", "-i", "d7", "-t", "$me/temp", "-m", "21.5")
	h.Equal(t, "message", sub.Receive().Line(), "plant/d7/temp 21.5")

	refused := b.Mosquitto("mosquitto_pub", "-V", "5", "-q", "1", "-t", "$ctrl/forward", "-m", `{"from":"new/#","to":"old/#"}`)
	h.Contains(t, "what mosquitto_pub says of a refusal", refused.Stderr, "failed")
}

func TestRenameUnderRunningMosquittoClientsSurvivesKill(t *testing.T) {
	t.Parallel()
	const oldName, newName = "factory/line1/d1/temp", "plant/a/d1/temperature"
	b := h.Start(t, h.Options{Config: "log_level: debug"})
	subscribe := func(id, filter string) (resume []string) {
		resume = []string{"-c", "-i", id, "-q", "1", "-t", filter, "-v"}
		b.MustMosquitto("mosquitto_sub", append(resume, "-E")...)
		return resume
	}
	offline := subscribe("offline", "factory/line1/d1/#")
	dashboard := b.StartMosquitto("mosquitto_sub", subscribe("dashboard", "factory/line1/+/temp")...)
	sensor := b.StartMosquitto("mosquitto_pub", "-c", "-i", "d1", "-q", "1", "-t", oldName, "-l")
	var readings []string
	measure := func() {
		for range 50 {
			readings = append(readings, fmt.Sprintf("reading %03d", len(readings)))
			if _, err := fmt.Fprintln(sensor.Stdin, readings[len(readings)-1]); err != nil {
				t.Fatal(err)
			}
		}
	}
	killed := false
	wantHeard := func(sub *h.Tool, name string, from int) {
		t.Helper()
		sub.WaitLine(readings[len(readings)-1])
		var want []string
		for _, reading := range readings[from:] {
			want = append(want, name+" "+reading)
		}
		var got []string
		for _, line := range sub.Lines("reading") {
			// QoS 1 may be repeated, but only after a crash.
			if !killed || !slices.Contains(got, line) {
				got = append(got, line)
			}
		}
		h.EqualSlices(t, "heard on "+name, got, want)
	}
	connections := func() []string {
		return slices.DeleteFunc(b.LogLines("client connected"), func(line string) bool {
			return !strings.Contains(line, "client=d1 ") && !strings.Contains(line, "client=dashboard ")
		})
	}

	measure()
	b.WaitLogCount(2, "client connected", "client=dashboard ")
	b.WaitLog("client connected", "client=d1 ")
	before := connections()
	measure()
	b.MustCLI("forward", "factory/line1/+/temp", "plant/a/+/temperature")
	measure()
	wantHeard(dashboard, oldName, 0)

	newApp, joined := b.StartMosquitto("mosquitto_sub", subscribe("new-app", "plant/a/+/temperature")...), len(readings)
	measure()
	b.MustMosquitto("mosquitto_pub", "-q", "1", "-t", "plant/a/d2/temperature", "-m", "on the new name")
	dashboard.WaitLine("factory/line1/d2/temp on the new name")
	wantHeard(dashboard, oldName, 0)
	wantHeard(newApp, newName, joined)
	h.EqualSlices(t, "connections of the sensor and the dashboard", connections(), before)

	b.Kill()
	killed = true
	b.StartOnSamePorts()
	b.WaitLog("client connected", "client=d1 ")
	measure()
	wantHeard(dashboard, oldName, 0)
	wantHeard(newApp, newName, joined)
	wantHeard(b.StartMosquitto("mosquitto_sub", offline...), oldName, 0)
}
