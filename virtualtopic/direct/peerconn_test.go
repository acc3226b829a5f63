package direct

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/route"
)

// A testPort is a subscriber's port, with a publisher that has valid tokens for it.
type testPort struct {
	t           *testing.T
	broker      *h.Broker
	shop        *Client
	address     string
	got         chan Message
	pass, grant frame
}

var message0 = frame{kind: messageFrame, body: []byte("by hand")}

func openPort(t *testing.T, options h.Options) *testPort {
	p := &testPort{t: t, broker: h.Start(t, options)}
	p.got, p.shop = collect(t, dial(t, p.broker, "peer"), "#"), dial(t, p.broker, "shop")
	p.pass, p.grant = tokensOf(t, p.shop, "orders")
	p.address = routeOf(t, p.shop, "orders").peers[0].Address
	return p
}

func tokensOf(t *testing.T, c *Client, topic string) (pass, grant frame) {
	r := routeOf(t, c, topic)
	return frame{kind: passFrame, body: r.session.lease.Load().signedPass}, frame{kind: grantFrame, body: r.peers[0].Grant}
}

func (p *testPort) connect() net.Conn {
	conn, err := net.Dial("tcp", p.address)
	must(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	must(p.t, conn.SetDeadline(time.Now().Add(h.Timeout)))
	return conn
}

func (p *testPort) connectAs(id identity) *tls.Conn {
	config := id.config()
	config.InsecureSkipVerify = true
	return tls.Client(p.connect(), config)
}

func encode(frames ...frame) (data []byte) {
	for _, f := range frames {
		data = appendFrame(data, f)
	}
	return data
}

// delivers sends the last data on a connection, and returns how many messages the handler got.
func (p *testPort) delivers(conn net.Conn, data []byte) (count int) {
	p.t.Helper()
	_, _ = conn.Write(data) // the subscriber may have hung up
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	p.awaitHangUp(conn)
	for ; len(p.got) > 0; count++ {
		<-p.got
	}
	return count
}

func (p *testPort) awaitHangUp(conn net.Conn) {
	p.t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("the subscriber has kept the connection open")
	}
}

func TestThePortTakesOnlyValidTokens(t *testing.T) {
	t.Parallel()
	p := openPort(t, h.Options{})
	all := encode(p.pass, p.grant, message0)
	h.Equal(t, "valid tokens", p.delivers(p.connectAs(p.shop.identity), all), 1)
	h.Equal(t, "no TLS", p.delivers(p.connect(), all), 0)
	h.Equal(t, "no certificate", p.delivers(tls.Client(p.connect(), &tls.Config{InsecureSkipVerify: true}), all), 0)
	stranger, err := newIdentity()
	must(t, err)
	h.Equal(t, "another's tokens", p.delivers(p.connectAs(stranger), all), 0)

	otherPass, otherGrant := tokensOf(t, dial(t, p.broker, "other"), "orders")
	collect(t, dial(t, p.broker, "elsewhere"), "$me/#")
	p.broker.MustCLI("subscribe", "--client", "elsewhere", "prices")
	elsewhere := frame{kind: grantFrame}
	for _, peer := range routeOf(t, p.shop, "prices").peers {
		if peer.Client == "elsewhere" {
			elsewhere.body = peer.Grant
		}
	}
	altered := frame{kind: grantFrame, body: bytes.Replace(p.grant.body, []byte("orders"), []byte("prices"), 1)}
	_, ownIssuer, _ := ed25519.GenerateKey(nil)
	ownPass := frame{kind: passFrame, body: route.Sign(ownIssuer, route.Pass{Client: "shop", Key: p.shop.identity.key, Expires: 1 << 40})}
	grant, err := route.Verify[route.Grant](p.grant.body)
	must(t, err)
	ownGrant := frame{kind: grantFrame, body: route.Sign(ownIssuer, grant)}
	for name, frames := range map[string][]frame{
		"no pass":                        {p.grant},
		"no grant":                       {p.pass},
		"another's pass":                 {otherPass, p.grant},
		"another's grant":                {p.pass, otherGrant},
		"a grant for another subscriber": {p.pass, elsewhere},
		"an altered grant":               {p.pass, altered},
		"tokens signed by itself":        {ownPass, ownGrant},
		"a grant signed by itself":       {p.pass, ownPass, ownGrant},
		"a pass as the grant":            {p.pass, {kind: grantFrame, body: p.pass.body}},
		"a grant in another slot":        {p.pass, {kind: grantFrame, slot: 1, body: p.grant.body}},
	} {
		h.Equal(t, name, p.delivers(p.connectAs(p.shop.identity), encode(append(frames, message0)...)), 0)
	}
	h.Equal(t, "valid tokens afterwards", p.delivers(p.connectAs(p.shop.identity), all), 1)
}

func TestThePortHangsUpOnTooMuch(t *testing.T) {
	t.Parallel()
	p := openPort(t, h.Options{Config: "limits: {max_packet_size: 100000}\n"})
	header := func(kind frameKind, size uint64) []byte { return binary.AppendUvarint([]byte{byte(kind), 0}, size) }
	grants := encode(p.pass)
	for slot := range maxGrantBytes/route.MaxToken + 1 {
		grants = appendFrame(grants, frame{kind: grantFrame, slot: slot, body: make([]byte, route.MaxToken)})
	}
	for _, data := range [][]byte{
		header(passFrame, route.MaxToken+1), header(messageFrame, 1), grants,
		append(encode(p.pass, p.grant), header(messageFrame, 100_001)...),
	} {
		conn := p.connectAs(p.shop.identity)
		_, _ = conn.Write(data)
		p.awaitHangUp(conn)
	}
	h.Equal(t, "messages", len(p.got), 0)
}

func TestPapersEnd(t *testing.T) {
	t.Parallel()
	login := h.Options{Config: "auth: {acl_file: acl, allow_anonymous: true}\n", Files: map[string]string{"acl": "topic #\n"}}
	for name, c := range map[string]struct {
		options h.Options
		end     func(*testPort)
	}{
		"with the lease": {h.Options{Config: "direct: {lease: 3s}\n"}, func(*testPort) {}},
		"with a kick":    {h.Options{}, func(p *testPort) { p.broker.MustCLI("kick", "shop") }},
		"with a reload":  {login, func(p *testPort) { p.broker.Signal(syscall.SIGHUP) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := openPort(t, c.options)
			open := p.connectAs(p.shop.identity)
			_, err := open.Write(encode(p.pass, p.grant, message0))
			must(t, err)
			next(t, p.got)
			bounced := make(chan struct{})
			go func() {
				defer close(bounced)
				for in := bufio.NewReader(open); ; {
					if f, err := readFrame(in, len(message0.body)); err != nil || f.kind == returnFrame {
						return
					}
				}
			}()

			c.end(p)
			h.Eventually(t, "the tokens to end", func() bool {
				return p.delivers(p.connectAs(p.shop.identity), encode(p.pass, p.grant, message0)) == 0
			})
			h.Eventually(t, "them to end on a connection that was open", func() bool {
				_, err := open.Write(encode(message0))
				must(t, err)
				select {
				case <-p.got:
					return false
				case <-bounced:
					return true
				}
			})
		})
	}
}
