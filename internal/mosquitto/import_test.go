package mosquitto_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/mosquitto"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

const open = "listener 1883\nallow_anonymous true\n"

type files = map[string]string

// prepare writes a mosquitto.conf and other files to a new folder, and returns the options that import them to a folder inside it.
func prepare(t *testing.T, text string, others files) mosquitto.Options {
	t.Helper()
	dir := t.TempDir()
	all := files{"mosquitto.conf": text}
	maps.Copy(all, others)
	for name, text := range all {
		st.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		st.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return mosquitto.Options{Paths: conf.Paths{Config: filepath.Join(dir, "mosquitto.conf")}, Out: filepath.Join(dir, "new", "out"), Check: check}
}

func check(options *vtmq.Options) error {
	options.Semantic.Model = vtmq.NoModel
	server, err := vtmq.New(options)
	if err == nil {
		_, err = server.Check()
	}
	return err
}

// mustImport returns the report, and the config as the broker reads it.
func mustImport(t *testing.T, o mosquitto.Options) (*mosquitto.Report, *vtmq.Options) {
	t.Helper()
	report, err := mosquitto.Import(t.Context(), o)
	st.Must(t, err)
	made, err := vtmq.ReadOptions(filepath.Join(o.Out, mosquitto.ConfigFile))
	st.Must(t, err)
	st.Must(t, check(made))
	st.Equal(t, "directives accounted for", report.Carried+len(report.NotCarried)+len(report.NotNeeded), report.Directives)
	return report, made
}

// tree has the text of each file under the folder of a mosquitto.conf, and the name of each folder.
func tree(t *testing.T, o mosquitto.Options) files {
	t.Helper()
	all, root := files{}, os.DirFS(filepath.Dir(o.Config))
	st.Must(t, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		text, _ := fs.ReadFile(root, path)
		all[path] = string(text)
		return err
	}))
	return all
}

// wantRefusal requires an error with the text, and that nothing has changed on disk.
func wantRefusal(ctx context.Context, t *testing.T, o mosquitto.Options, text string) {
	t.Helper()
	before := tree(t, o)
	if _, err := mosquitto.Import(ctx, o); err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want an error with %q", err, text)
	}
	st.Equal(t, "the files", tree(t, o), before)
}

// places are the line and name of each remark.
func places(remarks []mosquitto.Remark) (all []string) {
	for _, r := range remarks {
		_, place, _ := strings.Cut(r.Place, ".conf:")
		all = append(all, place)
	}
	return all
}

func wantNote(t *testing.T, r *mosquitto.Report, text string) {
	t.Helper()
	if !slices.ContainsFunc(r.Notes, func(note string) bool { return strings.Contains(note, text) }) {
		t.Errorf("no note has %q: %q", text, r.Notes)
	}
}

func TestSettingsCarryOverAndTheRestIsReported(t *testing.T) {
	t.Parallel()
	report, made := mustImport(t, prepare(t, `pid_file /run/m.pid
log_dest file /var/log/mosquitto/mosquitto.log
log_type error
log_type warning
upgrade_outgoing_qos true
retain_available true
include_dir conf.d
`, files{"conf.d/local.conf": `listener 1883 0.0.0.0
max_connections 50
use_username_as_clientid true
listener 9001
protocol websockets
allow_anonymous true
max_inflight_messages 5
max_keepalive 120
message_size_limit 4096
max_packet_size 8192
queue_qos0_messages true
persistent_client_expiration 2w
log_dest syslog
`}))
	st.Equal(t, "listeners", made.Listeners, []vtmq.Listener{
		{URL: "mqtt://0.0.0.0:1883", IPVersion: 4, MaxConnections: 50, UseUsernameAsClientID: true},
		{URL: "ws://0.0.0.0:9001", Origins: []string{"*"}},
	})
	st.Equal(t, "auth", *made.Auth, vtmq.Auth{AllowAnonymous: true})
	limits := vtmq.DefaultOptions().Limits
	limits.MaxInflight, limits.MaxKeepalive, limits.MaxPayloadSize, limits.MaxPacketSize = 5, 2*time.Minute, 4096, 8192
	limits.QueueQoS0, limits.MaxQueue, limits.SessionExpiry = true, 1000, 14*24*time.Hour
	st.Equal(t, "limits", made.Limits, limits)
	st.Equal(t, "log and HTTP", fmt.Sprintln(made.LogLevel, filepath.Base(made.LogFile), made.HTTP), "WARN vtmq.log off\n")
	st.Equal(t, "not carried over", places(report.NotCarried), []string{"5: upgrade_outgoing_qos", "13: log_dest"})
	st.Equal(t, "not needed", places(report.NotNeeded), []string{"1: pid_file"})
}

func TestLoginsThatDifferByListenerBecomeRealms(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"2.0": "per_listener_settings true\nlistener 1883 127.0.0.1\nallow_anonymous true\n" +
			"listener 1884\npassword_file p\nacl_file a\nlistener 1885\npassword_file p\nacl_file a",
		"2.1": "plugin_load users /usr/lib/mosquitto_password_file.so\nplugin_opt_password_file p\nplugin_load rights mosquitto_acl_file.so\nplugin_opt_acl_file a\n" +
			"listener 1883 127.0.0.1\nlistener_allow_anonymous true\nlistener 1884\nplugin_use users\nplugin_use rights\nlistener 1885\nplugin_use users\nplugin_use rights",
	} {
		o := prepare(t, text, files{"p": "admin:" + hash7("x"), "a": "user admin\ntopic #"})
		report, made := mustImport(t, o)
		st.Equal(t, name+": realms of the listeners", made.ListenerRealms(), []string{"port-1883", "", ""})
		st.Equal(t, name+": auth", *made.Auth, vtmq.Auth{PasswordFile: filepath.Join(o.Out, "passwd"), ACLFile: filepath.Join(o.Out, "acl")})
		st.Equal(t, name+": realms", made.Realms, map[string]vtmq.Auth{"port-1883": {AllowAnonymous: true}})
		st.Equal(t, name+": carried over", report.Carried, report.Directives)
		st.Equal(t, name+": the operator's name is nobody's yet", report.Operator.User, "admin-2")
	}
}

func TestAListenerThatWouldBeMoreOpenIsLeftOut(t *testing.T) {
	t.Parallel()
	const tls = "certfile c\nkeyfile k\ncafile a\n"
	for _, lines := range []string{
		"mount_point tenant/", "bind_interface eth1", "psk_hint hint", "enable_proxy_protocol 2", "protocol http_api",
		tls + "require_certificate true\nuse_subject_as_username true",
		tls + "use_identity_as_username true", "certfile c\nkeyfile k\nrequire_certificate true",
	} {
		report, made := mustImport(t, prepare(t, open+"listener 8883\n"+lines, nil))
		st.Equal(t, lines+": listeners", len(made.Listeners), 1)
		st.Equal(t, lines+": lines not carried over", len(report.NotCarried), 2+strings.Count(lines, "\n"))
		wantRefusal(t.Context(), t, prepare(t, open+lines, nil), "no listener can be carried over")
	}
}

func TestWithNoVersionTheStricterReadingIsTakenAndNamed(t *testing.T) {
	t.Parallel()
	o := prepare(t, "", nil)
	report, made := mustImport(t, o)
	for _, l := range made.Listeners {
		if l.URL != "mqtt://127.0.0.1:1883" && l.URL != "mqtt://[::1]:1883" {
			t.Errorf("it listens on %s", l.URL)
		}
	}
	wantNote(t, report, "--mosquitto-version 1.6")
	o.Out, o.Version = o.Out+"-1.6", conf.V16
	_, made = mustImport(t, o)
	st.Equal(t, "listeners of 1.6", made.Listeners, []vtmq.Listener{{URL: "mqtt://0.0.0.0:1883"}})
}

func TestConnectionsBecomeRemotesWithRules(t *testing.T) {
	t.Parallel()
	report, made := mustImport(t, prepare(t, open+`connection to/cloud
addresses a.invalid:8883 b.invalid
bridge_capath /etc/ssl/certs/
bridge_insecure true
clientid site1
username 0123
password "hunter2" #${HOME} \n
keepalive_interval 1
cleansession true
notification_topic link/state
topic # out 1 home/ site1/
topic # in 0 home/ site1/
topic {a}/+
topic $ctrl/# in
connection keyed
address c.invalid
bridge_identity me
bridge_psk 68756e74657232
topic #
`, nil))
	st.Equal(t, "remotes", made.Remotes, map[string]vtmq.Remote{"to-cloud": {
		URLs: []string{"mqtts://a.invalid:8883", "mqtts://b.invalid:1883"}, Protocol: vtmq.MQTT311, VerifyHostname: new(false), ClientID: "site1",
		Username: "0123", Password: `"hunter2" #${HOME} \n`, Keepalive: 5 * time.Second, CleanSession: true, MaxQoS: new(1),
	}})
	var rules []string
	for _, r := range made.Rules {
		rules = append(rules, strings.TrimSpace(fmt.Sprintln(r.Kind, r.From, r.To, r.Direction)))
	}
	st.Equal(t, "rules", rules, []string{"bridge home/# [site1/#] both", "bridge {{a}}/+ [] out", "copy $SYS/broker/connection/to-cloud/state [link/state]"})
	st.Equal(t, "not carried over", places(report.NotCarried), []string{"16: topic", "17: connection", "18: address", "19: bridge_identity", "20: bridge_psk", "21: topic"})
	if text := fmt.Sprint(*report); strings.Contains(text, "hunter2") || strings.Contains(text, "68756e") {
		t.Errorf("the report has a secret: %s", text)
	}
}

func TestAPluginIsReportedAndStopsTheImportIfLoginsMayDependOnIt(t *testing.T) {
	t.Parallel()
	report, _ := mustImport(t, prepare(t, open+"plugin /usr/lib/mosquitto_message_timestamp.so\nplugin_opt_key hunter2", nil))
	st.Equal(t, "not carried over", places(report.NotCarried), []string{"3: plugin", "4: plugin_opt_key"})
	for lines, want := range map[string]string{
		"auth_plugin /go-auth.so\nauth_opt_pg_password hunter2": `mosquitto.conf:3: auth_plugin: logins or rights may depend on the plugin "go-auth"`,
		"plugin mosquitto_dynamic_security.so":                  "may depend on the plugin",
		"plugin_load own own.so\nplugin_use own":                "may depend on the plugin",
		"global_plugin mosquitto_persist_sqlite.so":             "--no-database",
	} {
		wantRefusal(t.Context(), t, prepare(t, open+lines, nil), want)
	}
}

func TestAFailedImportLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		lines  string
		others files
		want   string
	}{
		{"clientid_prefixes ok-", nil, "would let in more"},
		{"password_file p", nil, "mosquitto.conf:3: password_file: stat "},
		{"acl_file a", files{"a": "# a comment\nhunter2"}, "a: line 2"},
		{"certfile c\nkeyfile k", files{"c": "", "k": "hunter2"}, "vtmq would refuse the imported config"},
		{"persistence true\npersistence_location /no/such/folder", nil, "--no-database"},
		{"persistence true", files{"mosquitto.db": "not a database at all, but long enough"}, "mosquitto.db"},
		{"", files{"new/out/config.yaml": "mine"}, "overwrites nothing"},
		{"", files{"new/out/data/MANIFEST": "mine"}, "overwrites nothing"},
		{"acl_file a", files{"a": "topic #", "new/out/acl": "mine"}, "overwrites nothing"},
	} {
		wantRefusal(t.Context(), t, prepare(t, open+test.lines, test.others), test.want)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	wantRefusal(stopped, t, prepare(t, open, nil), "canceled")
}

func TestAFileThatAppearsMeanwhileIsNotOverwritten(t *testing.T) {
	t.Parallel()
	o := prepare(t, open+"acl_file a", files{"a": "topic #"})
	o.Check = func(*vtmq.Options) error {
		return os.WriteFile(filepath.Join(o.Out, "config.yaml"), []byte("mine"), 0o600)
	}
	_, err := mosquitto.Import(t.Context(), o)
	entries, _ := os.ReadDir(o.Out)
	if err == nil || len(entries) != 1 || tree(t, o)["new/out/config.yaml"] != "mine" {
		t.Errorf("got %v, and the folder has %v", err, entries)
	}
}

func TestADryRunReportsTheSameAndWritesNothing(t *testing.T) {
	t.Parallel()
	o := prepare(t, open+"password_file p\nuser mosquitto", files{"p": "ann:" + hash7("x") + "\nbroken"})
	before := tree(t, o)
	o.DryRun = true
	dry, err := mosquitto.Import(t.Context(), o)
	st.Must(t, err)
	st.Equal(t, "the files", tree(t, o), before)

	o.DryRun = false
	report, _ := mustImport(t, o)
	st.Equal(t, "the report", dry, report)
	entries, err := os.ReadDir(o.Out)
	st.Must(t, err)
	var modes []string
	for _, entry := range entries {
		info, err := entry.Info()
		st.Must(t, err)
		modes = append(modes, fmt.Sprint(info.Mode(), " ", entry.Name()))
	}
	st.Equal(t, "the new files", modes, []string{"-rw------- config.yaml", "-rw------- passwd"})
}

// FuzzImport has the ACL and the password file in the text of the config, each after a form feed.
func FuzzImport(f *testing.F) {
	f.Add(open + "password_file p\nacl_file a\nmax_keepalive 9\npersistent_client_expiration 1y\fuser a b\ntopic read x\npattern %u/#\fa:" + hash7("x"))
	f.Add("per_listener_settings true\nport 1\nallow_anonymous true\nlistener 2 ::\nprotocol websockets\nwebsockets_origin https://a.invalid\npassword_file p")
	f.Add("connection c\naddress a.invalid ::1:2\ntopic # both 1 a/ \"\"\nusername u\npassword p\nnotification_topic n\nplugin_load a b\nplugin_opt_abc d")
	f.Fuzz(func(t *testing.T, text string) {
		parts := append(strings.Split(text, "\f"), "", "")
		o := prepare(t, parts[0], files{"a": parts[1], "p": parts[2]})
		// Absolute paths lead into the test's folder, and relative ones cannot leave it.
		o.Volumes = []conf.Volume{{Host: filepath.Dir(o.Config), Container: "/"}}
		if strings.Contains(parts[0], "..") {
			return
		}
		report, err := mosquitto.Import(t.Context(), o)
		if _, statErr := os.Stat(filepath.Dir(o.Out)); (err != nil) != errors.Is(statErr, fs.ErrNotExist) {
			t.Fatalf("the import gave %v, and its folder %v", err, statErr)
		} else if err != nil {
			return
		}
		made, err := vtmq.ReadOptions(filepath.Join(o.Out, mosquitto.ConfigFile))
		st.Must(t, err)
		st.Must(t, check(made))
		st.Equal(t, "listeners", len(made.Listeners), len(report.Listeners))
		st.Equal(t, "operators", len(made.Auth.Operators), 0)
	})
}
