package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/vtmq/vtmq/virtualtopic"
)

const full = `# a comment
listeners:
  - url: mqtts://0.0.0.0
    cert: &pem tls/all.pem
    key: *pem
    client_ca: /ca.pem
    use_common_name: true
  - {url: "ws://localhost:8080", origins: [https://a.example]}

http: off
storage: {dir: store, sync: False, max_size: 1.5GB, min_free: 64MiB}
auth:
  password_file: passwd
  operators: admin
limits: {max_keepalive: 90, session_expiry: 30d, connect_timeout: 1m30s, max_queue: 5}
rules:
  - forward: {from: old/#, to: "新/#"}
  # between rules
  - bind:
      client: 007
      to: [a, 1.50]
`

func TestEveryKindOfValue(t *testing.T) {
	c, err := parse("etc/config.yaml", full)
	if err != nil {
		t.Fatal(err)
	}
	secure, web := c.Listeners[0], c.Listeners[1]
	for name, pair := range map[string][2]any{
		"url":            {secure.Endpoint().String(), "mqtts://0.0.0.0:8883"},
		"relative path":  {secure.Key, filepath.Join("etc", "tls", "all.pem")},
		"absolute path":  {secure.ClientCA, "/ca.pem"},
		"origins":        {web.Origins, []string{"https://a.example"}},
		"http":           {c.HTTP, Off},
		"storage":        {c.Storage, Storage{Dir: filepath.Join("etc", "store"), MaxSize: 1_500_000_000, MinFree: 64 << 20}},
		"operators":      {c.Auth.Operators, []string{"admin"}},
		"seconds":        {c.Limits.MaxKeepalive, 90 * time.Second},
		"days":           {c.Limits.SessionExpiry, 720 * time.Hour},
		"units":          {c.Limits.ConnectTimeout, 90 * time.Second},
		"unset limit":    {c.Limits.MaxOwnRules, 100},
		"lines of rules": {c.ruleLines, []int{17, 19}},
		"rules": {c.Rules, []virtualtopic.Spec{
			{Kind: virtualtopic.Forward, Owner: virtualtopic.ByConfig, From: "old/#", To: []string{"新/#"}},
			{Kind: virtualtopic.Bind, Owner: virtualtopic.ByConfig, Client: "007", To: []string{"a", "1.50"}},
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: got %v, want %v", name, pair[0], pair[1])
		}
	}
}

func TestShippedFileIsTheDefaults(t *testing.T) {
	text, err := os.ReadFile("../../config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	got, err := parse("config.yaml", string(text))
	want := Default()
	if want.File = "config.yaml"; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}

	examples := regexp.MustCompile(`(?m)^( *)# (- \w+: |  +\w+:|(?:auth|realms|remotes|cluster):$)`).ReplaceAllString(string(text), "$1$2")
	c, err := parse("config.yaml", examples)
	if err != nil {
		t.Fatalf("with the examples switched on: %v", err)
	}
	if err := c.CheckRules(); err != nil || len(c.Rules) != 8 || len(c.Listeners) != 3 || c.Auth == nil || len(c.Remotes) != 1 || c.Cluster == nil {
		t.Errorf("with the examples switched on: %+v, %v", c, err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	want, err := parse(path, full)
	if err != nil {
		t.Fatal(err)
	}
	windows := strings.ReplaceAll(full, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{
		"CRLF": windows, "BOM": "\uFEFF" + windows, "UTF-16": wide,
		"no last newline": strings.TrimSpace(full), "trailing spaces": strings.ReplaceAll(full, "\n", "  \n"),
		"document marks": strings.Replace(full, "# a comment", "---", 1) + "...\n\n",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

var mistakes = map[string]string{
	"auth:\npassword_file: p":                                          `c.yaml:2: unknown key "password_file" here; it belongs under auth`,
	"listeners: [{url: 'ws://a', origins: [a.example]}]":               `origins: "a.example" is neither`,
	"listeners: [{url: 'ws://a', origins: ['https://a.example/']}]":    `origins: "https://a.example/" is neither`,
	"storage:\n  snyc: true":                                           `c.yaml:2: storage: unknown key "snyc"; did you mean "sync"?`,
	"# é\r\n# b\r\nlistener: []":                                       `c.yaml:3: unknown key "listener"; did you mean "listeners"?`,
	"auth: {zzzzzzz: 1}":                                               `c.yaml:1: auth: unknown key "zzzzzzz"; use one of acl_file, admin_password,`,
	"storage:\n\n  sync: yes":                                          `c.yaml:3: storage.sync: "yes" is neither true nor false`,
	"storage:\n  max_size: 1,5GB":                                      `c.yaml:2: storage.max_size: "1,5GB" is not a size`,
	"auth: {hook_logins: true}":                                        `unknown key "hook_logins"`,
	"storage: data":                                                    `c.yaml:1: storage: it must be keys with values`,
	"limits: {max_packet_size: 1GB}":                                   `limits.max_packet_size: 1GB is not between`,
	"limits: {max_queue: -1}":                                          `limits.max_queue: "-1" is not a whole number`,
	"limits: {session_expiry: 5ms}":                                    `less than a second`,
	"limits: {session_expiry: soon}":                                   `"soon" is not a time`,
	"http: 8183":                                                       `c.yaml:1: http: "8183" is neither host:port nor off`,
	"http: off\nhttp: off":                                             `c.yaml:2: mapping key "http" already defined`,
	"limits: {max_inflight: 1025}":                                     `limits.max_inflight: 1025 is more than 1024`,
	"listeners:\n- {url: a:1, ip_version: 5}":                          `c.yaml:2: listeners: ip_version is neither 4 nor 6`,
	"listeners:\n- {url: a:1, min_tls: 1.1}":                           `c.yaml:2: listeners.min_tls: "1.1" is neither 1.2 nor 1.3`,
	"log_level: loud":                                                  `"loud" is not debug`,
	"listeners: []":                                                    `listeners: it needs at least one`,
	"listeners:\n- url: tcp://a:1":                                     `c.yaml:2: listeners.url: the address has an unknown scheme`,
	"listeners:\n- url: mqtts://a":                                     `c.yaml:2: listeners: mqtts://a:8883 needs a cert and a key`,
	"listeners:\n- {url: a:1, cert: c}":                                `is not encrypted`,
	"rules:\n- forwart: {}":                                            `c.yaml:2: rules: unknown kind of rule "forwart"; did you mean "forward"?`,
	"rules:\n- kick: {client: a}":                                      `unknown kind of rule "kick"`,
	"rules:\n- forward:\n    form: a":                                  `c.yaml:3: rules.forward: unknown key "form"; did you mean "from"?`,
	"rules:\n- forward:\n  from: a\n  to: b":                           `a rule is one command with its fields`,
	"rules:\n- forward: {from: a}":                                     `c.yaml:2: rules: forward needs the field "to"`,
	"rules:\n- copy:\n    from: #\n    to: b":                          `c.yaml:3: rules.copy.from: it has no value`,
	"rules:\n- forward: {from: a, to: [b, c]}":                         `to takes one value`,
	"rules:\n- bind: {to: a}":                                          `c.yaml:2: rules: bind: give client or user`,
	"rules:\n- copy: {from: a, to: {client}}":                          `needs quotes`,
	"http: off\n---\nhttp: off":                                        `c.yaml:3: the file holds a second YAML document`,
	"storage:\n\tsync: true":                                           `c.yaml:2: `,
	"rules: " + strings.Repeat("[", 100_000):                           `c.yaml:1: it is nested too deeply`,
	"rules:\n" + strings.Repeat("- ", 20_000) + "a":                    `c.yaml:2: it is nested too deeply`,
	"rules:\n- forward: {from: a, to: b}\n- forward: {from: b, to: a}": `c.yaml:3: rules: forward: it would form a loop`,
	"rules:\n- forward: {from: a, to: b}\n- forward: {from: a, to: c}": `c.yaml:3: rules: forward: it would replace an earlier rule`,
}

func TestMistakesAreLocated(t *testing.T) {
	for text, want := range mistakes {
		c, err := parse("c.yaml", text)
		if err == nil {
			err = c.CheckRules()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func TestCheckHoldsAProgramToTheRulesOfAFile(t *testing.T) {
	for _, text := range []string{"rules: []", full, otherSections} {
		if c, err := parse("c.yaml", text); err != nil || c.Check() != nil {
			t.Errorf("%.30q is refused: %v, %v", text, err, c.Check())
		}
	}
	for want, change := range map[string]func(*Config){
		"limits.max_packet_size: 0 is not between 64 and": func(c *Config) { c.Limits = Limits{} },
		`limits.max_queue: "-1" is not a whole number`:    func(c *Config) { c.Limits.MaxQueue = -1 },
		"direct.lease: 1ms is not between":                func(c *Config) { c.Direct.Lease = time.Millisecond },
		`storage.min_free: "-2" is not a size`:            func(c *Config) { c.Storage.MinFree = -2 },
		"http and storage.dir cannot be empty":            func(c *Config) { c.HTTP = "" },
		"listeners: it needs at least one":                func(c *Config) { c.Listeners = nil },
		"listeners.url: the address has an unknown":       func(c *Config) { c.Listeners[0].URL = "tcp://a:1" },
		"listeners: mqtts://a:8883 needs a cert":          func(c *Config) { c.Listeners[0].URL = "mqtts://a" },
		"remotes.far: a remote needs a url":               func(c *Config) { c.Remotes = map[string]Remote{"far": {}} },
		`semantic.open: "a#"`:                             func(c *Config) { c.Semantic.Open = []string{"a#"} },
		"cluster: name must be":                           func(c *Config) { c.Cluster = &Cluster{} },
	} {
		c := Default()
		if change(c); c.Check() == nil || !strings.HasPrefix(c.Check().Error(), want) {
			t.Errorf("got %v, want %s", c.Check(), want)
		}
	}
}

func TestExposure(t *testing.T) {
	for text, want := range map[string]string{
		"rules: []":                         "",
		"listeners: [{url: '[::1]:1'}]":     "",
		"listeners: [{url: ':1883'}]":       "auth: {password_file",
		"listeners: [{url: 'ws://host:1'}]": "host:1 is not a loopback address",
		"http: 0.0.0.0:1":                   "0.0.0.0:1 is not a loopback address",
		"auth:":                             "nobody could connect",
		"http: 0.0.0.0:1\nauth: {allow_anonymous: true}": "",
	} {
		c, err := parse("c.yaml", text)
		if err != nil {
			t.Fatal(err)
		}
		if err := c.CheckExposure(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestListenFlagKeepsTheCertificatesOfTheFile(t *testing.T) {
	c, err := parse("c.yaml", full)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Listen([]string{"wss://127.0.0.1:1"}); err == nil || !strings.Contains(err.Error(), "needs a cert") {
		t.Errorf("wss with no such listener in the file: got %v", err)
	}
	if err := c.Listen([]string{"mqtts://127.0.0.1:1", "127.0.0.1:2"}); err != nil {
		t.Fatal(err)
	}
	if l := c.Listeners; len(l) != 2 || l[0].ClientCA != "/ca.pem" || l[0].Endpoint().HostPort() != "127.0.0.1:1" || l[1].Cert != "" {
		t.Errorf("got %+v", l)
	}
}

// otherSections has what full leaves out.
const otherSections = `remotes:
  cloud: {url: "mqtts://h:1", protocol: 3.1.1, username: u, password: p, ca: ca.crt, cert: c.crt, key: c.key, client_id: site}
semantic: {open: ["s/#"], synonyms: [[boiler, heater]], hold: 1h, max_held: 5}
direct: {lease: 30s, allow_hosts: [10.0.0.0/8, a.example]}
cluster: {name: n1, listen: "127.0.0.1:7001", peers: ["127.0.0.1:7002", "127.0.0.1:7003"], secret: "a secret of some length"}
rules:
  - copy: {from: "a/#", to: ["b/#", "c/#"], when: "payload.t > 3"}
  - subscribe: {client: d, topic: "a/+", as: "$me/+", name: all, priority: -2, max_load: 3}
  - subscribe: {client: d, about: heat, parent: all}
  - split: {topic: "jobs/#", weights: {w1: 1, w2: 0.5}, sticky: topic}
  - push: {topic: "a/#", url: "http://h/hook", secret: whsec_c2VjcmV0}
  - proxy: {from: "far/#", remote: cloud, to: "site/#"}
  - describe: {topic: s/t, description: heat, examples: [a, b], open: true}
`

func FuzzParse(f *testing.F) {
	if c, err := parse("c.yaml", otherSections); err != nil || c.CheckRules() != nil {
		f.Fatalf("a seed is refused: %v", err)
	}
	f.Add(full)
	f.Add(otherSections)
	for text := range mistakes {
		if len(text) < 1000 {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse("c.yaml", text)
		if err == nil {
			err = c.CheckRules()
		}
		if err != nil && !strings.HasPrefix(err.Error(), "c.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
