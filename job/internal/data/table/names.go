package table

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxNameBytes is the length past which a cell is compared only exactly, which
// keeps the search for the header cheap among long values.
const maxNameBytes = 4096

// Match returns the index of the column that name stands for, or -1. An exact
// match wins; otherwise case, spaces, hyphens and underscores are ignored.
func Match(columns []string, name string) int {
	if i := slices.Index(columns, name); i >= 0 {
		return i
	}
	want := fold(name)
	if want == "" {
		return -1
	}
	return slices.IndexFunc(columns, func(column string) bool { return fold(column) == want })
}

// Place returns the index among known columns of one that joins them with its siblings, or -1 if it is new. Taken has
// the indexes that the earlier siblings got.
func Place(known []string, name string, siblings []string, taken []int) int {
	i := Match(known, name)
	// A column that only resembles a known one must not take the place of that one's namesake.
	if i < 0 || slices.Contains(taken, i) || known[i] != name && slices.Contains(siblings, known[i]) {
		return -1
	}
	return i
}

func fold(name string) string {
	if len(name) > maxNameBytes {
		return name
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(name))
}

// resembling returns the index of a column that name may be a slip for, or -1:
// one that differs from it in a single run of at most two letters.
func resembling(columns []string, name string) int {
	want := []rune(fold(name))
	return slices.IndexFunc(columns, func(column string) bool {
		if len(column) > maxNameBytes {
			return false
		}
		a, b := want, []rune(fold(column))
		for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		differing, shared := max(len(a), len(b)), len(want)-len(a)
		return differing <= min(2, shared)
	})
}

// missing returns the needed names that columns lacks.
func missing(columns, need []string) []string {
	return slices.DeleteFunc(slices.Clone(need), func(name string) bool { return Match(columns, name) >= 0 })
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }
