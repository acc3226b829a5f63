package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

const secretPrefix = "whsec_"

// checkSecret says why a secret cannot sign. The empty one means that requests are not signed.
func checkSecret(secret string) error {
	if secret != "" && len(keysOf(secret)) == 0 {
		return errors.New("a secret that starts with " + secretPrefix + " must go on in base64; 'openssl rand -base64 32' makes such a text")
	}
	return nil
}

// keysOf gives a secret without the prefix both of its readings. The reference libraries
// decode it as base64 by default, and take its bytes in their raw mode. A receiver accepts
// a request if any one signature fits.
func keysOf(secret string) (keys [][]byte) {
	text, prefixed := strings.CutPrefix(secret, secretPrefix)
	if key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=")); err == nil && len(key) > 0 {
		keys = append(keys, key)
	}
	if !prefixed && secret != "" {
		keys = append(keys, []byte(secret))
	}
	return keys
}

// sign returns the value of webhook-signature.
func sign(keys [][]byte, id, timestamp string, payload []byte) string {
	signatures := make([]string, len(keys))
	for i, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(payload)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}
