package pack

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"
)

func TestRowsStayTextUnderDistinctIDs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\"}\n{\"id\":\"b22\"", "same"}))
		rows := rapid.SliceOfN(rapid.SliceOfN(value, 2, 2), 1, 200).Draw(t, "rows")
		text, ids := Encode(Columns([]string{"id", "row_id"}), rows)
		lines := strings.Split(text, "\n")
		if len(lines) != len(rows) || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(rows) {
			t.Fatalf("%d rows have %d lines and the ids %v", len(rows), len(lines), ids)
		}
		for i, line := range lines {
			got := gjson.GetMany(line, "id", "row_row_id", "row_id")
			if got[0].Str != ids[i] || got[1].Str != rows[i][0] || got[2].Str != rows[i][1] {
				t.Fatalf("the row %q became %s", rows[i], line)
			}
		}
		if again, _ := Encode(Columns([]string{"id", "row_id"}), rows); again != text {
			t.Fatal("the same rows gave another text")
		}
	})
}

func TestAnswersAreMatchedByIDOrNotAtAll(t *testing.T) {
	const a, b = `{"id":"b22","answer":1}`, `{"answer":2,"id":"c33"}`
	ids := []string{"b22", "c33"}
	for _, reply := range []string{`{"rows":[` + b + `,` + a + `]}`, "Here:\n```json\n[" + a + `,` + b + "]\n```"} {
		answers, err := Decode(reply, ids)
		if err != nil || answers[0].Raw != "1" || answers[1].Raw != "2" {
			t.Errorf("%s gave %v, %v", reply, answers, err)
		}
	}
	for rows, wrongIDs := range map[string]bool{
		a:                                        true,
		a + "," + a + "," + b:                    true,
		a + "," + b + `,{"id":"d44","answer":3}`: true,
		`{"id":1,"answer":1},{"id":2,"answer":2}`: true,
		a + `,{"id":"c33"}`:                       false,
		a + `,{"id":"c33","answer":2,"answer":3}`: false,
		a + `,{"id":"c33","id":"b22","answer":2}`: false,
		a + `],"rows":[` + a + "," + b:            false,
		`{"answer":1},{"answer":2}`:               false,
	} {
		if _, err := Decode(`{"rows":[`+rows+`]}`, ids); err == nil || errors.Is(err, ErrIDs) != wrongIDs {
			t.Errorf("%s gave the error %v", rows, err)
		}
	}
}
