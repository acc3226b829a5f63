package conf

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// readFiles writes the files, each a name and a text, to a new folder, and reads the first.
func readFiles(t *testing.T, version Version, files ...string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Read(Paths{Config: filepath.Join(dir, files[0])}, version)
}

func TestWhoMayConnectInEachVersion(t *testing.T) {
	const (
		local, everywhere        = "port 1883 of localhost, ", "port 1883 of every address, "
		anonymous, users, nobody = "for anonymous clients", "for those who log in", "for nobody"
		asks                     = "asks for the version"
	)
	for _, test := range []struct{ name, text, v16, v20, v21, unknown string }{
		{"empty", "", everywhere + anonymous, local + anonymous, local + anonymous, local + anonymous},
		{"a listener alone", "listener 1883", everywhere + anonymous, everywhere + nobody, everywhere + nobody, asks},
		{"a password file alone", "password_file p", everywhere + users, local + anonymous, local + anonymous, asks},
		{"passwords and no listener", "password_file p\nallow_anonymous false", everywhere + users, local + users, local + users, local + users},
		{"passwords", "listener 1883\npassword_file p", everywhere + users, everywhere + users, everywhere + users, everywhere + users},
		{"port", "port 1883\nallow_anonymous 1 # a comment", everywhere + anonymous, everywhere + anonymous, everywhere + anonymous, everywhere + anonymous},
		{"client certificates and no listener", "certfile c\nkeyfile k\ncafile a\nrequire_certificate true", everywhere + anonymous, local + anonymous, local + anonymous, local + anonymous},
		{"logins by listener and no listener", "per_listener_settings true\npassword_file p\nallow_anonymous false", everywhere + users, local + users, local + users, local + users},
		{
			"a setting before the first listener", "max_connections 5\nallow_anonymous true\nlistener 1884 ::1",
			everywhere + anonymous + "; port 1884 of ::1, " + anonymous, everywhere + anonymous + "; port 1884 of ::1, " + anonymous,
			everywhere + anonymous + "; port 1884 of ::1, " + anonymous, everywhere + anonymous + "; port 1884 of ::1, " + anonymous,
		},
		{
			"a default before the first listener", "max_connections -1\nlistener 1884 ::1\npassword_file p",
			"port 1884 of ::1, " + users, "port 1884 of ::1, " + users, everywhere + users + "; port 1884 of ::1, " + users, "port 1884 of ::1, " + users,
		},
		{
			"logins by listener", "per_listener_settings true\nlistener 1883\npassword_file p\nlistener 1884 ::1",
			everywhere + users + "; port 1884 of ::1, " + anonymous, everywhere + users + "; port 1884 of ::1, " + nobody,
			everywhere + users + "; port 1884 of ::1, " + nobody, everywhere + users + "; port 1884 of ::1, " + nobody,
		},
		{
			"a listener's own allow_anonymous", "allow_anonymous true\npassword_file p\nlistener 1883\nlistener_allow_anonymous false",
			"needs 2.1", "needs 2.1", everywhere + users, everywhere + users,
		},
		{"a directive of 2.0", "password_file p\nretain_expiry_interval 1", "needs 2.0", local + anonymous, local + anonymous, local + anonymous},
	} {
		for version, want := range map[Version]string{V16: test.v16, V20: test.v20, V21: test.v21, "": test.unknown} {
			var got string
			if c, err := readFiles(t, version, "m.conf", test.text); err == nil {
				got = c.DescribeListeners()
			} else if got = err.Error(); strings.Contains(got, "--mosquitto-version") {
				got = asks
			} else if strings.HasSuffix(got, want) {
				continue
			}
			if got != want {
				t.Errorf("%s, in version %q: got %q, want %q", test.name, version, got, want)
			}
		}
	}
}

func TestIncludedFilesComeInMosquittosOrderAndBeginAfresh(t *testing.T) {
	c, err := readFiles(t, V20,
		"m.conf", "listener 1\ninclude_dir d\nprotocol websockets",
		"d/b.conf", "listener 4\ninclude_dir d", "d/B.conf", "listener 3", "d/a.conf", "listener 2", "d/_.conf", "max_connections 9",
		"d/c.conf.dpkg-old", "nonsense", "d/README", "nonsense")
	if err != nil {
		t.Fatal(err)
	}
	var ports, webSockets, limited []int
	for _, l := range c.Listeners {
		if ports = append(ports, l.Port); l.WebSocket() {
			webSockets = append(webSockets, l.Port)
		} else if l.Last("max_connections") != nil {
			limited = append(limited, l.Port)
		}
	}
	if !slices.Equal(ports, []int{1883, 1, 2, 3, 4}) || !slices.Equal(webSockets, []int{1}) || !slices.Equal(limited, []int{1883}) {
		t.Errorf("the ports are %v, with WebSocket on %v and a limit on %v", ports, webSockets, limited)
	}
}

func TestTopicLines(t *testing.T) {
	for line, want := range map[string]Topic{
		`#`:                        {Local: "#", Remote: "#", Direction: "out"},
		`a/+ BOTH 2 # a comment`:   {Local: "a/+", Remote: "a/+", Direction: "both", QoS: 2},
		`# in 1 "" site/`:          {Local: "#", Remote: "site/#", Direction: "in", QoS: 1},
		`# out 0 home/`:            {Local: "home/#", Remote: "#", Direction: "out"},
		`"" out 1 here/a there/b`:  {Local: "here/a", Remote: "there/b", Direction: "out", QoS: 1},
		`"living room/#" in 1 my/`: {Local: "my/living room/#", Remote: "living room/#", Direction: "in", QoS: 1},
	} {
		c, err := readFiles(t, "", "m.conf", "connection c\naddresses a ::1:8883 # b\ntopic "+line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		b := c.Bridges[0]
		if want.Line = b.Last("topic"); b.Topics[0] != want || !slices.Equal(b.Addresses, []string{"a:1883", "[::1]:8883"}) {
			t.Errorf("%s: got %+v to %v", line, b.Topics[0], b.Addresses)
		}
	}
}

func TestMistakesHaveTheirPlaceAndQuoteNothing(t *testing.T) {
	for text, want := range map[string]string{
		"\n# a comment\nhunter2":                           "m.conf:3: no Mosquitto from 1.6 to 2.1 has this directive",
		"allow_anonymous hunter2":                          "m.conf:1: allow_anonymous: it must be true or false",
		"listener hunter2":                                 "m.conf:1: listener: it needs a port",
		"listener 1\nlistener 1":                           "m.conf:2: listener: another listener has the same port",
		"max_queued_messages hunter2":                      "it must be a number",
		"acl_file":                                         "it has no value",
		"password hunter2":                                 "m.conf:1: password: no connection comes before it",
		"auth_opt_password hunter2":                        "no plugin comes before it",
		"connection c\ntopic #":                            "m.conf:1: connection: it needs an address",
		"connection c\naddress me:hunter2@host:1":          "m.conf:2: address: an address must be",
		"connection c\naddress a\ntopic # hunter2":         "m.conf:3: topic: its direction",
		"allow_anonymous true\nper_listener_settings true": "m.conf:2: per_listener_settings: it must come before",
		"include_dir nowhere":                              "--volume",
		"# a comment\rpassword_file p\r":                   "CR alone",
		"a\x00b":                                           "is not a text file",
		strings.Repeat("listener 1\n", maxSections+1):      "more than 1000",
	} {
		if _, err := readFiles(t, "", "m.conf", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAFileFromWindowsReadsLikeAnyOther(t *testing.T) {
	c, err := readFiles(t, "", "m.conf", "\uFEFFlistener\t1884 \r\n\r\n  # a comment\r\npassword_file  my users\r\n")
	if err != nil || c.Listeners[0].Port != 1884 || c.Listeners[0].PasswordFile.Value != "my users" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestVolumesLeadToTheHostsFolders(t *testing.T) {
	var paths Paths
	for _, text := range []string{"/srv/data:/mosquitto/data/:rw", "/srv/m:/mosquitto"} {
		volume, err := ParseVolume(text)
		if err != nil {
			t.Fatal(err)
		}
		paths.Volumes = append(paths.Volumes, volume)
	}
	for path, want := range map[string]string{
		"/mosquitto/config/passwd": "/srv/m/config/passwd", "/mosquitto/data/mosquitto.db": "/srv/data/mosquitto.db", "/mosquitto2/a": "/mosquitto2/a",
	} {
		if got := paths.Find(path); got != want {
			t.Errorf("%s is at %s, want %s", path, got, want)
		}
	}
}
