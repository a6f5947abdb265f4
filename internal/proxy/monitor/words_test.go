package monitor

import (
	"strings"
	"testing"
)

func TestLongNamesKeepWholeCharactersAndStayApart(t *testing.T) {
	for _, lead := range []string{"", "a", "ab"} {
		long := lead + strings.Repeat("한", 50)
		one, other := label(long+"하나"), label(long+"둘")
		if one == other || len(one) > maxLabelBytes || strings.ContainsRune(one, '\uFFFD') {
			t.Errorf("the labels are %q and %q", one, other)
		}
	}
}
