package semantic

import "bytes"

// AppendShape appends a payload without what Analyzer.Text skips in JSON: numbers, true and false, timestamps
// and long hexadecimal IDs. Two payloads of one shape are the same Text. Unlike an outline, a shape keeps every
// word, and is only to be compared. It allocates only to grow dst.
func AppendShape(dst, payload []byte) []byte {
	rest := readable(payload)
	if !looksLikeJSON(rest) {
		return append(append(dst, 0), rest...)
	}
	for {
		bare, after, more := bytes.Cut(rest, []byte(`"`))
		if dst = appendBare(dst, bare); !more {
			return dst
		}
		end, _ := stringEnd(after)
		quoted := after[:end]
		rest = after[min(end+1, len(after)):]
		if isKey := bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(":")); !isKey && isWordless(quoted) {
			quoted = nil
		}
		dst = append(append(append(dst, '"'), quoted...), '"')
	}
}

var literals = [][]byte{[]byte("true"), []byte("false"), []byte("null")}

// appendBare appends what lies between two strings. If that holds anything but JSON's own, it is kept whole.
func appendBare(dst, bare []byte) []byte {
	start := len(dst)
	for i := 0; i < len(bare); i++ {
		switch b := bare[i]; {
		case bytes.IndexByte([]byte("{}[],: \t\r\n"), b) >= 0:
			dst = append(dst, b)
		case '0' <= b && b <= '9' || b == '.' || b == '-':
			if len(dst) == start || dst[len(dst)-1] != '0' {
				dst = append(dst, '0')
			}
		default:
			length := literalAt(bare, i)
			if length == 0 {
				return append(append(dst[:start], 0), bare...)
			}
			dst, i = append(dst, '0'), i+length-1
		}
	}
	return dst
}

// literalAt returns the length of the true, false or null that stands by itself at i, or 0.
func literalAt(bare []byte, i int) int {
	for _, literal := range literals {
		if rest, found := bytes.CutPrefix(bare[i:], literal); found && i > 0 && bytes.IndexByte([]byte(":,[ "), bare[i-1]) >= 0 &&
			(len(rest) == 0 || bytes.IndexByte([]byte(",]} \r\n"), rest[0]) >= 0) {
			return len(literal)
		}
	}
	return 0
}

// isWordless recognises a number, a timestamp as in RFC 3339, or an ID that starts with 8 hexadecimal digits.
func isWordless(value []byte) bool {
	const numeric, hexadecimal = "0123456789.:+- ", "0123456789abcdefABCDEF"
	only := func(text []byte, allowed string) bool { return len(bytes.TrimLeft(text, allowed)) == 0 }
	switch {
	case len(value) >= 19 && value[4] == '-' && value[10] == 'T' && value[13] == ':':
		clock := bytes.TrimSuffix(value[11:], []byte("Z"))
		return only(value[:4], numeric[:10]) && only(value[:10], "0123456789-") && only(clock, numeric[:14]) &&
			startsWithDigit(string(clock[bytes.LastIndexByte(clock, ':')+1:]))
	case len(value) >= 16 && only(value[:8], hexadecimal):
		return only(value, hexadecimal+"-") && bytes.ContainsAny(value, numeric[:10])
	}
	return only(value, numeric)
}
