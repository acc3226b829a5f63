package access

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestBansOfNetworksHoldForEveryFormOfAnAddressUntilTheyRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bans Bans
		for _, network := range endpoint.NetworksOf([]string{"192.0.2.77/25", "::ffff:198.51.100.1", "2001:db8::/32", "fe80::1%eth0"}) {
			target := storage.BanTarget{Address: network}
			bans.Change(storage.BanChange{Target: target, After: &storage.Ban{BanTarget: target, Until: time.Now().Add(time.Hour)}})
		}
		isBanned := func(address string) bool { return bans.Check(Peer{Address: netip.MustParseAddr(address)}) != nil }
		for address, want := range map[string]bool{
			"192.0.2.1": true, "::ffff:192.0.2.127": true, "192.0.2.128": false, "198.51.100.1": true, "198.51.100.2": false,
			"2001:db8:1::1": true, "2001:db9::1": false, "fe80::1%eth1": true,
		} {
			st.Equal(t, address, isBanned(address), want)
		}
		st.Must(t, bans.Check(Peer{User: "with no address"}))
		time.Sleep(time.Hour)
		st.Equal(t, "banned after the hour", isBanned("192.0.2.1"), false)
	})
}
