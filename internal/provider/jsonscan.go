package provider

import (
	"strings"
	"unsafe"
)

// view returns b as a string without copying it. Whatever is cut from the
// result must be cloned if it is to outlive the call that was given b.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// A leafScanner visits the strings, numbers and literals of a JSON text in one
// pass, without recursion or allocation. It exists because a prompt must be
// measured, and gjson would copy it and scan it again at each level of nesting.
// It does not validate.
type leafScanner struct {
	rest  string
	keys  [16]string // the key in each open object; deeper objects share the last
	depth int        // how many objects are open; arrays do not count

	value  string // the current leaf as written, less any quotes
	quoted bool
}

// key returns the key of the current leaf, or of the object that many levels above it.
func (s *leafScanner) key(up int) string {
	if up >= s.depth {
		return ""
	}
	return s.keys[min(s.depth-up, len(s.keys))-1]
}

// next advances to the next leaf, and reports whether there is one.
func (s *leafScanner) next() bool {
	for s.rest != "" {
		switch s.rest[0] {
		case '{':
			s.depth++
		case '}':
			s.depth = max(s.depth-1, 0)
		case '[', ']', ',', ':', ' ', '\t', '\r', '\n':
		case '"':
			s.value, s.rest = cutString(s.rest[1:])
			for s.rest != "" && s.rest[0] <= ' ' {
				s.rest = s.rest[1:]
			}
			if s.depth == 0 || !strings.HasPrefix(s.rest, ":") {
				s.quoted = true
				return true
			}
			s.keys[min(s.depth, len(s.keys))-1] = s.value
		default:
			end := 1
			for end < len(s.rest) && s.rest[end] > ' ' && s.rest[end] != ',' && s.rest[end] != ']' && s.rest[end] != '}' {
				end++
			}
			s.value, s.rest, s.quoted = s.rest[:end], s.rest[end:], false
			return true
		}
		s.rest = s.rest[1:]
	}
	return false
}

// cutString splits s at the quote that closes a JSON string.
func cutString(s string) (content, rest string) {
	for end := 0; ; end++ {
		i := strings.IndexByte(s[end:], '"')
		if i < 0 {
			return s, ""
		}
		end += i
		start := end
		for start > 0 && s[start-1] == '\\' {
			start--
		}
		if (end-start)%2 == 0 {
			return s[:end], s[end+1:]
		}
	}
}

// decodedLen returns the length in UTF-8 of the content of a JSON string, so
// that text costs the same whether or not the client escapes it.
func decodedLen(s string) int {
	n := 0
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return n + len(s)
		}
		n, s = n+i, s[i:]
		if len(s) < 6 || s[1] != 'u' {
			n, s = n+1, s[min(2, len(s)):]
			continue
		}
		switch hex := s[2:6]; {
		case hex < "0080":
			n++
		case hex < "0800", hex[0]|0x20 == 'd' && hex[1] >= '8': // half of a surrogate pair
			n += 2
		default:
			n += 3
		}
		s = s[6:]
	}
}
