package cluster

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// maxChunk is the most that vtmq puts in one NATS message, half of the usual limit.
const maxChunk = 512 << 10

// A network is this node's NATS connection, and the server behind it if that is embedded.
type network struct {
	conn   *nats.Conn
	server *server.Server
	// companion is a second server, for a node that is its cluster's only member.
	companion *server.Server
	tls       *tls.Config // nil for plain links
}

// A serverRole says how an embedded server takes part.
type serverRole struct {
	name string
	// routes are the addresses that it dials.
	routes    []string
	jetStream bool
	// alone is set for a cluster's only member.
	alone bool
}

// nowhere is an address that cannot be dialled, since no port has this number.
var nowhere = net.JoinHostPort("127.0.0.1", strconv.Itoa(math.MaxUint16+1))

// memberRole is that of a node that has been let in. A member that has joined gets a server name that is new, because JetStream
// shuts a name out once it has been removed.
func memberRole(s *Settings, saved savedRoster) serverRole {
	// NATS expects as many servers in a new group as there are routes, so one stands for this server.
	role := serverRole{name: s.Name, routes: append(s.routes(saved), nowhere), jetStream: true}
	if saved.Joined > 0 {
		role.name += "~" + strconv.FormatUint(saved.Joined, 10)
	}
	role.alone = saved.Member && len(saved.Members) == 1 || saved.Cluster == "" && s.size() == 1
	return role
}

func natsURLs(list string) []string {
	urls := strings.Split(list, ",")
	for i := range urls {
		urls[i] = strings.TrimSpace(urls[i])
	}
	return urls
}

func openNetwork(o *Options, role serverRole) (n *network, err error) {
	config, err := o.Settings.TLS()
	if err != nil {
		return nil, err
	}
	n = &network{tls: config}
	options := []nats.Option{
		nats.Name("vtmq " + o.Settings.Name), nats.MaxReconnects(-1), nats.ReconnectWait(tick), nats.PingInterval(time.Second),
		// Nothing is buffered during a reconnect, because a late announcement or frame would mislead its receiver.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { o.Log.Debug("NATS client", "error", err) }),
	}
	address := o.Settings.NATSURL
	if address == "" {
		token := rand.Text()
		if n.server, err = startServer(o, o.Settings.Listen, role, config, token); err == nil && role.alone {
			err = n.startCompanion(o)
		}
		if err != nil {
			n.close()
			return nil, err
		}
		options = append(options, nats.InProcessServer(n.server), nats.Token(token), nats.PingInterval(time.Minute))
	} else if o.Settings.Secret != "" && !strings.Contains(address, "@") {
		options = append(options, nats.Token(o.Settings.Secret))
	}
	if address != "" {
		options = append(options, externalOptions(o.Log)...)
	}
	if address != "" && config != nil {
		options = append(options, nats.Secure(config))
	}
	if n.conn, err = nats.Connect(address, options...); err != nil {
		n.close()
		return nil, fmt.Errorf("cluster: connect to NATS: %w", err)
	}
	if err := checkPayloadLimit(n.conn); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// startCompanion links the node's server to one without JetStream, because JetStream holds no election until its server has some link.
func (n *network) startCompanion(o *Options) (err error) {
	if n.server == nil || n.companion != nil {
		return nil
	}
	config := n.tls.Clone()
	if config != nil {
		// The certificate need not name the address that the node listens on.
		if own := config.Certificates[0].Leaf; len(own.DNSNames) > 0 {
			config.ServerName = own.DNSNames[0]
		} else if len(own.IPAddresses) > 0 {
			config.ServerName = own.IPAddresses[0].String()
		}
	}
	role := serverRole{name: "companion-" + rand.Text(), routes: []string{o.Settings.Listen}}
	n.companion, err = startServer(o, "", role, config, rand.Text())
	if meta := n.metaRaft(); meta != nil {
		_ = meta.Campaign() // it saves waiting for an election, and fails only if this server has won one
	}
	return err
}

// startServer takes links at listen, or at any port on loopback if that is empty.
func startServer(o *Options, listen string, role serverRole, config *tls.Config, token string) (*server.Server, error) {
	s, storeDir := o.Settings, filepath.Join(o.Store.Dir, natsFolder)
	host, port := "127.0.0.1", server.RANDOM_PORT
	if listen != "" {
		// NATS would only log a port that is taken, and then never be ready.
		trial, err := net.Listen("tcp", listen)
		if err != nil {
			return nil, fmt.Errorf("cluster: listen: %w", err)
		}
		trial.Close()
		host, _, _ = net.SplitHostPort(listen) // Check has read it
		port = trial.Addr().(*net.TCPAddr).Port
	}
	if role.alone {
		if err := foundAlone(storeDir); err != nil {
			return nil, fmt.Errorf("cluster: %w", err)
		}
	}

	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write([]byte("vtmq routes"))
	login := url.UserPassword("vtmq", hex.EncodeToString(mac.Sum(nil)))
	password, _ := login.Password()
	options := &server.Options{
		// Routing waits for a client port, so there is one, though only this process has its token.
		ServerName: role.name, Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, NoSigs: true,
		JetStream: role.jetStream, StoreDir: storeDir, SyncAlways: o.Store.Sync,
		JetStreamMaxMemory: 1 << 20, JetStreamMaxStore: math.MaxInt64 / 4, DisableJetStreamBanner: true,
		Cluster: server.ClusterOpts{
			Name: "vtmq", Host: host, Port: port, Username: login.Username(), Password: password, TLSConfig: config, TLSTimeout: 5,
			PingInterval: time.Second, MaxPingsOut: 4, AuthTimeout: 5,
			// Nodes dial only the addresses that they are given, and none that NATS gossips.
			Advertise: nowhere,
		},
	}
	for _, peer := range role.routes {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", User: login, Host: peer})
	}
	embedded, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	log := &natsLog{log: o.Log, fatal: make(chan string, 1), refusals: rate.Sometimes{Interval: 10 * time.Second}}
	embedded.SetLoggerV2(log, false, false, false)
	embedded.Start()
	if !embedded.ReadyForConnections(30*time.Second) || len(log.fatal) > 0 {
		embedded.Shutdown()
		log.Fatalf("it did not get ready")
		return nil, errors.New("cluster: NATS cannot start: " + <-log.fatal)
	}
	return embedded, nil
}

// handOverLog makes this server step down if it leads the stream, which spares the others an election. NATS
// tries that when it shuts down, but closes its links before the others hear of it.
func (n *network) handOverLog() {
	if n.server == nil || !n.server.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, streamName) {
		return
	}
	if n.server.JetStreamStepdownStream(server.DEFAULT_GLOBAL_ACCOUNT, streamName) == nil {
		time.Sleep(tick) // its vote may be needed
	}
}

func (n *network) close() {
	if n.conn != nil {
		n.handOverLog()
		_ = n.conn.FlushTimeout(tick) // it sends the announcement that this node is leaving, if it can
		n.conn.Close()
	}
	for _, s := range []*server.Server{n.server, n.companion} {
		if s != nil {
			s.Shutdown()
			s.WaitForShutdown()
		}
	}
}

// natsLog logs NATS's messages at debug level, and turns those that an operator must act on into warnings.
type natsLog struct {
	log      *slog.Logger
	fatal    chan string
	refusals rate.Sometimes
}

func (mx *natsLog) Noticef(format string, args ...any) { mx.Debugf(format, args...) }
func (mx *natsLog) Warnf(format string, args ...any)   { mx.Errorf(format, args...) }
func (*natsLog) Tracef(string, ...any)                 {}

func (mx *natsLog) Debugf(format string, args ...any) {
	mx.log.Debug("NATS", "detail", fmt.Sprintf(format, args...))
}

var brokenLink = regexp.MustCompile(`(?i)EOF$|timeout$|connection reset|broken pipe|closed network connection`)

func (mx *natsLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	// A link that breaks during its handshake says nothing about the settings.
	if brokenLink.MatchString(text) {
		mx.log.Debug("NATS", "detail", text)
		return
	}
	for word, advice := range map[string]string{
		"authentication": "a link between nodes was refused; is cluster.secret the same on all?",
		"authorization":  "a link between nodes was refused; is cluster.secret the same on all?",
		"tls":            "a link between nodes failed; check cluster.cert, key and ca",
		"duplicate":      "two nodes may have the same cluster.name",
		"critical":       "the cluster's log has a fault",
		"out of":         "the cluster's log has a fault",
	} {
		if strings.Contains(strings.ToLower(text), word) {
			mx.refusals.Do(func() { mx.log.Warn(advice, "detail", text) })
			return
		}
	}
	mx.log.Debug("NATS", "detail", text)
}

func (mx *natsLog) Fatalf(format string, args ...any) {
	select {
	case mx.fatal <- fmt.Sprintf(format, args...):
	default:
	}
	mx.log.Error("NATS", "detail", fmt.Sprintf(format, args...))
}
