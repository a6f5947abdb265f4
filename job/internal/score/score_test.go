package score

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestLabelsMatchByMeaning(t *testing.T) {
	text, json := tabletest.Text, tabletest.JSON
	for _, c := range []struct {
		truth, answer table.Cell
		want          bool
	}{
		{text("Positive"), text(" positive\n"), true},
		{text("5.0"), json("5"), true},
		{text("50"), json("5"), false},
		{text("007"), json("7"), false},
		{text("Yes"), json("true"), true},
		{text("0"), json("true"), false},
		{text("1"), text("yes"), false},
		{text(`["b", "A"]`), json(`["a","b"]`), true},
		{text(`["a"]`), json(`["a","b"]`), false},
	} {
		if got := new(Tally).Add(c.truth, c.answer); got != c.want {
			t.Errorf("%v and %v gave %v", c.truth, c.answer, got)
		}
	}
}

func TestAResultHasItsIntervalAndTheCommonestConfusions(t *testing.T) {
	var tally Tally
	for answer, rows := range map[string]int{"a": 81, "b": 10, "c": 6, "d": 3} {
		for range rows {
			tally.Add(tabletest.Text("a"), tabletest.Text(answer))
		}
	}
	r := tally.Result(2)
	tabletest.Equal(t, fmt.Sprintf("%.4f", r.Estimate), "{0.8100 0.7222 0.8749}")
	tabletest.Equal(t, r.Confusions, []Confusion{{"a", "b", 10}, {"a", "c", 6}})
}

func TestIntervalsHoldTheTruthNineteenTimesInTwenty(t *testing.T) {
	const trials, rows, onlyFirst, onlySecond = 4000, 100, 0.08, 0.14
	random := rand.New(rand.NewPCG(1, 2))
	held := map[string]float64{}
	for range trials {
		first, second := 0, 0
		for range rows {
			draw := random.Float64()
			if draw < onlyFirst {
				first++
			} else if draw < onlyFirst+onlySecond {
				second++
			}
		}
		if e := wilson(second, rows); e.Low <= onlySecond && onlySecond <= e.High {
			held["share"] += 1.0 / trials
		}
		if e := Difference(first, second, rows); e.Low <= onlySecond-onlyFirst && onlySecond-onlyFirst <= e.High {
			held["difference"] += 1.0 / trials
		}
	}
	for _, name := range []string{"share", "difference"} {
		if held[name] < 0.93 || held[name] > 0.97 {
			t.Errorf("the interval of a %s held the truth in %.3f of the trials", name, held[name])
		}
	}
}
