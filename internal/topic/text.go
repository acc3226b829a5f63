package topic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// IsForbidden reports whether r is a control character or a Unicode non-character. MQTT lets a
// receiver hang up on those (MQTT 5, 1.5.4), and every libmosquitto client does.
func IsForbidden(r rune) bool {
	return unicode.IsControl(r) || r >= 0xFDD0 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

var errNotUTF8 = errors.New("is not UTF-8 text, or holds NUL")

// CheckText reports why a topic or a string property cannot be sent to a client. The error is
// the end of a sentence that begins with what the text is.
func CheckText[T string | []byte](text T) error {
	at := 0
	for at+8 <= len(text) && printableASCII(binary.LittleEndian.Uint64([]byte(text[at:at+8]))) {
		at += 8
	}
	for at < len(text) {
		if b := text[at]; b >= ' ' && b <= '~' {
			at++
			continue
		}
		r, size := utf8.DecodeRune([]byte(text[at:min(at+utf8.UTFMax, len(text))]))
		switch {
		case r == utf8.RuneError && size == 1, r == 0:
			return errNotUTF8
		case unicode.IsControl(r):
			return fmt.Errorf("holds the control character %U", r)
		case IsForbidden(r):
			return fmt.Errorf("holds the Unicode non-character %U", r)
		}
		at += size
	}
	return nil
}

// printableASCII tests eight bytes at once. The top bit of some byte is set by the subtraction
// if one is below a space or is 0xFF, and by the addition if another is above a tilde.
func printableASCII(word uint64) bool {
	const ones = 0x0101010101010101
	return ((word-ones*' ')|(word+ones))&(ones*0x80) == 0
}
