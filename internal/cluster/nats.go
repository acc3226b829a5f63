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
}

func natsURLs(list string) []string {
	urls := strings.Split(list, ",")
	for i := range urls {
		urls[i] = strings.TrimSpace(urls[i])
	}
	return urls
}

func openNetwork(o *Options) (n *network, err error) {
	config, err := o.Settings.TLS()
	if err != nil {
		return nil, err
	}
	n = new(network)
	options := []nats.Option{
		nats.Name("vtmq " + o.Settings.Name), nats.MaxReconnects(-1), nats.ReconnectWait(tick), nats.PingInterval(time.Second),
		// Nothing is buffered during a reconnect, because a late announcement or frame would mislead its receiver.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { o.Log.Debug("NATS client", "error", err) }),
	}
	address := o.Settings.NATSURL
	if address == "" {
		token := rand.Text()
		if n.server, err = startServer(o, config, token); err != nil {
			return nil, err
		}
		options = append(options, nats.InProcessServer(n.server), nats.Token(token), nats.PingInterval(time.Minute))
	} else if o.Settings.Secret != "" && !strings.Contains(address, "@") {
		options = append(options, nats.Token(o.Settings.Secret))
	}
	if address != "" && config != nil {
		options = append(options, nats.Secure(config))
	}
	if n.conn, err = nats.Connect(address, options...); err != nil {
		n.close()
		return nil, fmt.Errorf("cluster: connect to NATS: %w", err)
	}
	return n, nil
}

func startServer(o *Options, config *tls.Config, token string) (*server.Server, error) {
	s := o.Settings
	host, portText, _ := net.SplitHostPort(s.Listen)
	port, _ := strconv.Atoi(portText) // Check has read them
	// NATS would only log this, and then never be ready.
	trial, err := net.Listen("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("cluster: listen: %w", err)
	}
	trial.Close()

	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write([]byte("vtmq routes"))
	login := url.UserPassword("vtmq", hex.EncodeToString(mac.Sum(nil)))
	password, _ := login.Password()
	options := &server.Options{
		// Routing waits for a client port, so there is one, though only this process has its token.
		ServerName: s.Name, Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, NoSigs: true,
		JetStream: true, StoreDir: filepath.Join(o.Store.Dir, "nats"), SyncAlways: o.Store.Sync,
		JetStreamMaxMemory: 1 << 20, JetStreamMaxStore: math.MaxInt64 / 4, DisableJetStreamBanner: true,
		Cluster: server.ClusterOpts{
			Name: "vtmq", Host: host, Port: port, Username: login.Username(), Password: password, TLSConfig: config, TLSTimeout: 5,
			PingInterval: time.Second, MaxPingsOut: 4, AuthTimeout: 5,
			// Nodes dial only the addresses in peers. No port has this number, so what NATS gossips leads nowhere.
			Advertise: net.JoinHostPort("127.0.0.1", strconv.Itoa(math.MaxUint16+1)),
		},
	}
	for _, peer := range s.others() {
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
	if n.server != nil {
		n.server.Shutdown()
		n.server.WaitForShutdown()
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

func (mx *natsLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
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
