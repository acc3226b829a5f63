package integration

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// eachMosquitto runs a test in both protocols, with the line to Mosquitto joined.
func eachMosquitto(t *testing.T, lines string, files map[string]string, test func(*testing.T, proxySite, *egresstest.Mosquitto)) {
	t.Parallel()
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			far := egresstest.NewMosquitto(t, lines, files).Start()
			s := startProxySite(t, far.Address, protocol)
			s.reconnect()
			test(t, s, far)
		})
	}
}

func TestARemoteThatLostItsSessionGetsTheValuesThatItLacks(t *testing.T) {
	eachMosquitto(t, "", nil, func(t *testing.T, s proxySite, far *egresstest.Mosquitto) {
		device := s.b.Connect(h.Login{}).Subscribe(1, "plant/#")
		id := s.make("proxy", "plant/#", "far", "site1/#")
		device.Retain("plant/mode", "auto")
		device.Retain("plant/limit", "40")
		wantNext(t, device, "plant/mode auto", "plant/limit 40")
		waitRetained(t, s.b, "plant/#", "plant/limit 40", "plant/mode auto")
		s.counts(id, outboundCounts{Delivered: 2})

		s.relay.Cut()
		far.Stop()
		far.Start()
		there := s.connectFar()
		there.Retain("site1/limit", "50")
		s.reconnect()
		s.counts(id, outboundCounts{Delivered: 3})
		s.connectFar().Subscribe(1, "site1/#").WantUnordered("site1/limit 50", "site1/mode auto")
		waitRetained(t, s.b, "plant/#", "plant/limit 50", "plant/mode auto")
		there.Pub("site1/end", ".")
		wantNext(t, device, "plant/limit 50", "plant/end .")
	})
}

func TestALoginThatMayOnlyWriteKeepsItsValues(t *testing.T) {
	acl := map[string]string{"acl": "topic write site1/#\nuser reader\ntopic read site1/#\ntopic $marker/#\n"}
	eachMosquitto(t, "acl_file acl", acl, func(t *testing.T, s proxySite, far *egresstest.Mosquitto) {
		device := s.b.Connect(h.Login{})
		device.Retain("plant/mode", "auto")
		device.Retain("plant/limit", "40")
		id := s.make("proxy", "plant/#", "far", "site1/#")
		device.Retain("plant/mode", "manual")
		s.counts(id, outboundCounts{Delivered: 3})

		far.Stop()
		far.Start()
		s.counts(id, outboundCounts{Delivered: 5})
		waitRetained(t, s.b, "plant/#", "plant/limit 40", "plant/mode manual")
		connectAs(t, far.Address, h.Login{User: "reader"}).Subscribe(1, "site1/#").WantUnordered("site1/limit 40", "site1/mode manual")
	})
}

func TestAnEchoThatNeverCameDoesNotOutliveItsProxy(t *testing.T) {
	t.Parallel()
	writeOnly := egresstest.NewMosquitto(t, "acl_file acl", map[string]string{"acl": "topic write t/#\n"}).Start()
	other := egresstest.NewMosquitto(t, "", nil).Start()
	b := h.Start(t, h.Options{Config: fmt.Sprintf("remotes: {first: {url: '%s'}, second: {url: '%s'}}", writeOnly.Address, other.Address)})
	w, device := outboundWatcher{t, b}, b.Connect(h.Login{})
	device.Retain("t/mode", "auto")
	id := w.make("proxy", "t/#", "first")
	w.counts(id, outboundCounts{Delivered: 1})
	b.MustCLI("remove", id, "--discard")
	h.Eventually(t, "the proxy to go", func() bool { return len(w.list()) == 0 })
	device.Retain("t/mode", "")

	// The value now comes from the second remote, and is then published there again.
	there := connectAt(t, other.Address)
	there.Retain("t/mode", "auto")
	device.Subscribe(1, "t/#")
	w.make("proxy", "t/#", "second")
	wantNext(t, device, "t/mode auto")
	there.Pub("t/mode", "auto")
	there.Pub("t/end", ".")
	wantNext(t, device, "t/mode auto", "t/end .")
}

// startCloudSite proxies t/# to an imitated cloud service, as the client site1.
func startCloudSite(t *testing.T, options egresstest.CloudOptions) (s proxySite, cloud *egresstest.Cloud, id string) {
	t.Parallel()
	cloud, line := egresstest.NewCloud(t, options), egresstest.NewRelay(t)
	b := h.Start(t, h.Options{Config: fmt.Sprintf("remotes: {far: {url: '%s', client_id: site1}}", line.Address)})
	s = proxySite{outboundWatcher{t, b}, line, cloud.Address, "5"}
	s.reconnect()
	return s, cloud, s.make("proxy", "t/#", "far")
}

func TestRetainedValuesAreLookedUpWithinACloudsLimits(t *testing.T) {
	s, cloud, id := startCloudSite(t, egresstest.CloudOptions{})
	var want []string
	for i := range 120 {
		cloud.Retain(fmt.Sprintf("t/%03d", i), "on")
		want = append(want, fmt.Sprintf("t/%03d on", i))
	}
	waitRetained(t, s.b, "t/#", want...)
	cloud.Retain("t/000", "")
	waitRetained(t, s.b, "t/#", want[1:]...)
	s.trouble(id, "")
}

func TestACloudThatAllowsOneClientIDShowsAsTrouble(t *testing.T) {
	s, cloud, id := startCloudSite(t, egresstest.CloudOptions{OnlyID: "site1"})
	s.b.Connect(h.Login{}).Retain("t/ours", "1")
	waitRetained(t, s.b, "t/#", "t/ours 1")
	s.trouble(id, "")
	cloud.Retain("t/theirs", "2")
	s.trouble(id, "as the client site1r")

	s.relay.Cut()
	cloud.Retain("t/ours", "")
	s.reconnect()
	h.Eventually(t, "the value to be sent again", func() bool { return cloud.Retained()["t/ours"] == "1" })
}

func TestASessionThatExpiredAsAnnouncedIsNotTakenForLost(t *testing.T) {
	s, cloud, id := startCloudSite(t, egresstest.CloudOptions{OnlyID: "site1", SessionExpiry: new(uint32(0))})
	s.trouble(id, "keeps no session")
	device := s.b.Connect(h.Login{})
	device.Retain("t/goal", "20")
	waitRetained(t, s.b, "t/#", "t/goal 20")
	s.counts(id, outboundCounts{Delivered: 1})

	s.relay.Cut()
	cloud.Retain("t/goal", "22")
	s.reconnect()
	s.trouble(id, "as the client site1r")
	device.Retain("t/end", ".")
	s.counts(id, outboundCounts{Delivered: 2})
	h.EqualSlices(t, "the values there", slices.Sorted(maps.Values(cloud.Retained())), []string{".", "22"})
}
