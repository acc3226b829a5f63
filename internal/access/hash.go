package access

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/argon2"
)

// Bounds on what a password file may ask for, so that a slip of the hand in one line
// cannot take all memory or hold a processor for hours.
const (
	maxIterations = 10_000_000
	maxMemoryKiB  = 2 << 20 // the larger of RFC 9106's two recommendations
	maxPasses     = 100
	maxLanes      = 255
	minArgonKey   = 12 // bytes; a shorter one could be matched by chance
	maxArgonKey   = 1024
)

// Mosquitto 2.0 writes 101 iterations and 2.1 writes 1,000. Up to there a hash costs
// about as much as a TLS handshake, and need not wait behind slow ones.
const maxQuickIterations = 1000

// New hashes use one of OWASP's equally strong minimums for argon2id.
const (
	newMemoryKiB = 19 << 10
	newPasses    = 2
	newSaltSize  = 16
	newKeySize   = 32
)

// A hash is one stored password.
type hash struct {
	encoded string
	slow    bool
	key     []byte
	derive  func(password []byte) []byte
}

func (h *hash) matches(password []byte) bool {
	return subtle.ConstantTimeCompare(h.derive(password), h.key) == 1
}

// newHash encodes a password as a PHC string, the form that libargon2 reads.
func newHash(password []byte) string {
	salt := make([]byte, newSaltSize)
	rand.Read(salt)
	key := argon2.IDKey(password, salt, newPasses, newMemoryKiB, 1, newKeySize)
	return fmt.Sprintf("$argon2id$v=%d$m=%d,t=%d,p=1$%s$%s", argon2.Version, newMemoryKiB, newPasses,
		base64.RawStdEncoding.EncodeToString(salt), base64.RawStdEncoding.EncodeToString(key))
}

// newQuickHash encodes a password as Mosquitto 2.1 does.
func newQuickHash(password string) (string, error) {
	salt := make([]byte, newSaltSize)
	rand.Read(salt)
	key, err := pbkdf2.Key(sha512.New, password, salt, maxQuickIterations, sha512.Size)
	return fmt.Sprintf("$7$%d$%s$%s", maxQuickIterations, base64.StdEncoding.EncodeToString(salt), base64.StdEncoding.EncodeToString(key)), err
}

var errNotHashed = errors.New("the password is not hashed; set it with vtmq passwd")

func parseHash(encoded string) (hash, error) {
	fields := strings.Split(encoded, "$")
	if len(fields) < 3 || fields[0] != "" {
		return hash{}, errNotHashed
	}
	var h hash
	var err error
	switch fields[1] {
	case "6":
		h, err = parseSHA512(fields[2:])
	case "7":
		h, err = parsePBKDF2(fields[2:])
	case "argon2id":
		h, err = parseArgon2(fields[2:])
	default:
		err = errors.New("the hash is not $6$, $7$ or $argon2id$; set the password with vtmq passwd")
	}
	h.encoded = encoded
	return h, err
}

func parseSHA512(fields []string) (hash, error) {
	salt, key, ok := decodeSaltAndKey(fields, base64.StdEncoding.DecodeString)
	if !ok || len(key) != sha512.Size {
		// crypt(3) uses the same prefix for another scheme, and leaves out the padding.
		return hash{}, errors.New("the $6$ hash is damaged, or is from crypt(3) and not from mosquitto_passwd")
	}
	return hash{key: key, derive: func(password []byte) []byte {
		sum := sha512.Sum512(slices.Concat(password, salt))
		return sum[:]
	}}, nil
}

func parsePBKDF2(fields []string) (hash, error) {
	salt, key, ok := decodeSaltAndKey(fields[1:], decodeBase64)
	if !ok || len(key) != sha512.Size {
		return hash{}, errors.New("the $7$ hash is damaged")
	}
	iterations, err := parseCost("the iteration count", fields[0], 1, maxIterations)
	if err != nil {
		return hash{}, err
	}
	return hash{key: key, slow: iterations > maxQuickIterations, derive: func(password []byte) []byte {
		derived, err := pbkdf2.Key(sha512.New, string(password), salt, iterations, sha512.Size)
		if err != nil {
			return nil // FIPS-only mode refuses short salts; no password matches then
		}
		return derived
	}}, nil
}

func parseArgon2(fields []string) (hash, error) {
	if fields[0] != "v="+strconv.Itoa(argon2.Version) {
		return hash{}, fmt.Errorf("the argon2id hash is not of version %d", argon2.Version)
	}
	if len(fields) != 4 || strings.Count(fields[1], ",") != 2 {
		return hash{}, errors.New("the argon2id hash must hold m, t and p, a salt and a key")
	}
	salt, key, ok := decodeSaltAndKey(fields[2:], decodeBase64)
	if !ok || len(key) < minArgonKey || len(key) > maxArgonKey {
		return hash{}, fmt.Errorf("the argon2id hash is damaged, or its key is not of %d to %d bytes", minArgonKey, maxArgonKey)
	}
	costs := make(map[string]string)
	for cost := range strings.SplitSeq(fields[1], ",") {
		name, value, _ := strings.Cut(cost, "=")
		costs[name] = value
	}
	lanes, err := parseCost("argon2id's p", costs["p"], 1, maxLanes)
	if err != nil {
		return hash{}, err
	}
	memory, err := parseCost("argon2id's m", costs["m"], 8*lanes, maxMemoryKiB)
	if err != nil {
		return hash{}, err
	}
	passes, err := parseCost("argon2id's t", costs["t"], 1, maxPasses)
	if err != nil {
		return hash{}, err
	}
	return hash{key: key, slow: true, derive: func(password []byte) []byte {
		return argon2.IDKey(password, salt, uint32(passes), uint32(memory), uint8(lanes), uint32(len(key)))
	}}, nil
}

func parseCost(what, text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s must be a number from %d to %d", what, least, most)
	}
	return n, nil
}

func decodeSaltAndKey(fields []string, decode func(string) ([]byte, error)) (salt, key []byte, ok bool) {
	if len(fields) != 2 {
		return nil, nil, false
	}
	salt, saltErr := decode(fields[0])
	key, keyErr := decode(fields[1])
	return salt, key, saltErr == nil && keyErr == nil
}

// decodeBase64 takes text with padding, as in $7$, or without, as in PHC strings.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}
