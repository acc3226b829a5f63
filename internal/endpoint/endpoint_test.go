package endpoint

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	tests := []struct{ text, want string }{ // want is empty for an error
		{"localhost:1884", "mqtt://localhost:1884"},
		{"[::1]", "mqtt://[::1]:1883"},
		{"ann:secret@localhost", "mqtt://localhost:1883"},
		{"mqtts://ann:secret@localhost", "mqtts://localhost:8883"},
		{"ws://localhost:8080/mqtt", "ws://localhost:8080/mqtt"},
		{"wss://ann:secret%2F@localhost/mqtt", "wss://localhost:443/mqtt"},
		{":1884", "mqtt://:1884"},
		{"1884", ""},
		{"localhost:70000", ""},
		{"http://ann:secret@localhost", ""},
		{"mqtt://ann:secret@", ""},
		{"mqtt://ann:secret/@localhost", ""},
		{"mqtt://ann:12/secret@localhost", ""},
		{"mqtt://ann:#secret@localhost", ""},
		{"mqtt://ann:secret%zz@localhost", ""},
	}
	for _, tt := range tests {
		server, err := Parse(tt.text)
		if got := server.String(); got != tt.want || (err != nil) != (tt.want == "") {
			t.Errorf("Parse(%q) = %q, %v; want %q", tt.text, got, err, tt.want)
		}
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("error for %q shows the password: %v", tt.text, err)
		}
	}
}

func TestIsLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "127.8.0.1:1": true, "[::1]:1": true, "localhost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false,
	} {
		if got := IsLoopback(address); got != want {
			t.Errorf("IsLoopback(%q) = %v, want %v", address, got, want)
		}
	}
}
