package hooks

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const binaryHeader = "\r\n\r\n\x00\r\nQUIT\n"

// proxyHeaders has the client's address for each, or nothing for one that is refused.
var proxyHeaders = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 1000 1883\r\n":     "192.0.2.1:1000",
	"PROXY TCP6 2001:db8::1 2001:db8::2 1000 1883\r\n": "[2001:db8::1]:1000",
	"PROXY UNKNOWN\r\n": "<nil>",
	binaryHeader + "\x21\x11\x00\x10\xc0\x00\x02\x01\xc0\x00\x02\x02\x03\xe8\x07\x5b\x04\x00\x01\x00": "192.0.2.1:1000",
	binaryHeader + "\x20\x00\x00\x00":           "<nil>",
	binaryHeader + "\x21\x11\xff\xff":           "",
	"PROXY TCP4 nobody 192.0.2.2 1000 1883\r\n": "",
	"PROXY " + strings.Repeat("x", 200):         "",
	"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00":  "",
}

func TestAProxyHeaderIsReadAndNothingAfterIt(t *testing.T) {
	for text, want := range proxyHeaders {
		for _, pieces := range []func(io.Reader) io.Reader{iotest.OneByteReader, func(r io.Reader) io.Reader { return r }} {
			stream := strings.NewReader(text + "rest")
			header, err := readProxyHeader(pieces(stream))
			if (err != nil) != (want == "") || err == nil && (fmt.Sprint(header.SourceAddr) != want || stream.Len() != len("rest")) {
				t.Errorf("%q: got %+v, %v with %d bytes left, want %q", text, header, err, stream.Len(), want)
			}
		}
	}
}

func FuzzReadProxyHeader(f *testing.F) {
	for text := range proxyHeaders {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if header, err := readProxyHeader(bytes.NewReader(data)); (header == nil) == (err == nil) {
			t.Errorf("got %v with the error %v", header, err)
		}
	})
}
