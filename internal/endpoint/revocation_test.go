package endpoint

import "testing"

func FuzzParseRevocations(f *testing.F) {
	// A list of version 1 that revokes the serial number 7.
	const list = "\x30\x2e\x30\x2c\x30\x03\x06\x01\x2a\x30\x00\x17\x0d260101000000Z\x30\x14\x30\x12\x02\x01\x07\x17\x0d260101000000Z"
	if r, err := parseRevocations([]byte(list)); err != nil || !r["\x30\x00"]["7"] {
		f.Fatalf("got %v, %v", r, err)
	}
	f.Add([]byte(list))
	f.Add([]byte("-----BEGIN X509 CRL-----\nMAA=\n-----END X509 CRL-----\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := parseRevocations(data); err == nil && len(r) == 0 {
			t.Error("a file with no list was accepted")
		}
	})
}
