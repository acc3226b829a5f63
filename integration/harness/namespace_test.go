package harness

import (
	"net"
	"os/exec"
	"testing"
	"time"
)

func TestACutDropsOneDirectionAndProcessesEndWithTheirNamespace(t *testing.T) {
	SkipIfShort(t, "ip")
	var sleeper *process
	t.Run("network", func(t *testing.T) {
		network, err := NewNetwork(t)
		if err != nil {
			t.Skip(err)
		}
		hosts, sockets := []*Namespace{network.AddHost(), network.AddHost()}, make([]net.PacketConn, 2)
		for i, host := range hosts {
			network.must(host.inside(func() error { sockets[i], err = net.ListenPacket("udp", host.IP()+":7000"); return err }))
			defer sockets[i].Close()
		}
		send := func(from int, text string) {
			_, err := sockets[from].WriteTo([]byte(text), sockets[1-from].LocalAddr())
			network.must(err)
		}
		want := func(at int, text string) {
			got := make([]byte, 100)
			network.must(sockets[at].SetReadDeadline(time.Now().Add(Timeout)))
			size, _, err := sockets[at].ReadFrom(got)
			network.must(err)
			Equal(t, "the next datagram", string(got[:size]), text)
		}
		send(0, "before")
		want(1, "before")
		network.Cut(hosts[0], hosts[1])
		send(0, "dropped")
		send(1, "the other way")
		want(0, "the other way")
		network.Heal()
		send(0, "healed")
		want(1, "healed")
		sleeper = hosts[0].start(t, exec.Command("sleep", "100"))
	})
	if sleeper != nil {
		Eventually(t, "the process to end", func() bool { return !sleeper.running() })
	}
}
