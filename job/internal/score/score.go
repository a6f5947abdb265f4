// Package score measures how often two lists of labels agree: a model's and
// the true ones, or those of two models.
package score

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/sluice/sluice/job/internal/data/table"
)

// z95 is how many standard deviations hold 95% of a normal distribution.
const z95 = 1.959964

// An Estimate is a measured value with its 95% confidence interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// A Confusion counts the rows that had one label and were given another.
type Confusion struct {
	// Expected is the true label, or the first job's. Got is the other.
	Expected string `json:"expected"`
	Got      string `json:"got"`
	Rows     int    `json:"rows"`
}

// A Result says how often labels matched.
type Result struct {
	Rows    int `json:"rows"`
	Matches int `json:"matches"`
	// Estimate is the share of matches, with Wilson's interval.
	Estimate
	// Confusions has the commonest first.
	Confusions []Confusion `json:"confusions"`
}

// A Tally counts pairs of labels. The zero value is ready to use.
type Tally struct {
	rows, matches int
	confusions    map[[2]string]*Confusion // by the normal forms of the labels
}

// Add counts one row, and reports whether its labels match. Case, spaces at the
// ends, the way a number is written and the order of a list make no difference.
// Where one label is a boolean, yes, no, 1 and 0 stand for booleans too.
func (t *Tally) Add(expected, got table.Cell) bool {
	boolean := isBoolean(expected) || isBoolean(got)
	pair := [2]string{normal(expected.Value, boolean), normal(got.Value, boolean)}
	t.rows++
	if pair[0] == pair[1] {
		t.matches++
		return true
	}
	if t.confusions == nil {
		t.confusions = map[[2]string]*Confusion{}
	}
	if t.confusions[pair] == nil {
		t.confusions[pair] = &Confusion{Expected: strings.Clone(expected.Value), Got: strings.Clone(got.Value)}
	}
	t.confusions[pair].Rows++
	return false
}

// Result returns the tally, with at most so many confusions.
func (t *Tally) Result(confusions int) Result {
	r := Result{Rows: t.rows, Matches: t.matches, Estimate: wilson(t.matches, t.rows), Confusions: []Confusion{}}
	for _, c := range t.confusions {
		r.Confusions = append(r.Confusions, *c)
	}
	slices.SortFunc(r.Confusions, func(a, b Confusion) int {
		return cmp.Or(b.Rows-a.Rows, strings.Compare(a.Expected, b.Expected), strings.Compare(a.Got, b.Got))
	})
	r.Confusions = r.Confusions[:min(len(r.Confusions), confusions)]
	return r
}

// wilson returns a share with an interval that also holds for few rows, and
// for shares near 0 or 1.
func wilson(matches, rows int) Estimate {
	if rows == 0 {
		return Estimate{High: 1}
	}
	n := float64(rows)
	p := float64(matches) / n
	center := (p + z95*z95/(2*n)) / (1 + z95*z95/n)
	margin := z95 * math.Sqrt(p*(1-p)/n+z95*z95/(4*n*n)) / (1 + z95*z95/n)
	return Estimate{Value: p, Low: max(center-margin, 0), High: min(center+margin, 1)}
}

// Difference returns by how much the second of two jobs is more accurate than
// the first on the same rows, from the rows in which only one of them is right.
// The interval is Agresti and Min's, which adds half a row to each outcome.
func Difference(onlyFirst, onlySecond, rows int) Estimate {
	if rows == 0 {
		return Estimate{Low: -1, High: 1}
	}
	first, second, n := float64(onlyFirst)+0.5, float64(onlySecond)+0.5, float64(rows)+2
	center := (second - first) / n
	margin := z95 * math.Sqrt(first+second-(second-first)*(second-first)/n) / n
	return Estimate{
		Value: float64(onlySecond-onlyFirst) / float64(rows),
		Low:   max(center-margin, -1), High: min(center+margin, 1),
	}
}

func isBoolean(c table.Cell) bool {
	return c.Kind == table.JSON && (c.Value == "true" || c.Value == "false")
}

var booleanWords = map[string]string{"yes": "true", "y": "true", "1": "true", "no": "false", "n": "false", "0": "false"}

var decimal = regexp.MustCompile(`^-?\d+\.\d+$`)

// normal returns the form in which a label is compared.
func normal(label string, boolean bool) string {
	label = strings.TrimSpace(label)
	if strings.HasPrefix(label, "[") {
		if items, isList := table.JSONCell(label).Items(); isList {
			var forms []string
			for _, item := range items {
				forms = append(forms, strconv.Quote(normal(item.Value, false)))
			}
			slices.Sort(forms)
			return "[" + strings.Join(forms, ",") + "]"
		}
	}
	label = cases.Fold().String(norm.NFC.String(label))
	// Only zeros after the point are dropped, so that codes such as 007 and long ids stay distinct.
	if decimal.MatchString(label) {
		label = strings.TrimSuffix(strings.TrimRight(label, "0"), ".")
	}
	if boolean {
		return cmp.Or(booleanWords[label], label)
	}
	return label
}
