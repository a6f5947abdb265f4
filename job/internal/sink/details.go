package sink

import (
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
)

// A detail is a column that says something about how an answer was bought.
type detail struct {
	name   string
	scalar table.Scalar
	cell   func(*engine.Result) table.Cell
}

// shortSettings is how many hexadecimal digits name an answer's settings.
const shortSettings = 8

// allDetails give a call's tokens and cost to the first of the rows that share its answer, so that they add up.
var allDetails = []detail{
	{"model", table.TextScalar, func(r *engine.Result) table.Cell { return textOrNull(r.Target) }},
	{"answered_at", table.InstantScalar, func(r *engine.Result) table.Cell {
		if r.At.IsZero() {
			return null
		}
		return table.TextCell(r.At.Format(time.RFC3339Nano))
	}},
	{"settings", table.TextScalar, func(r *engine.Result) table.Cell {
		return textOrNull(r.Settings[:min(len(r.Settings), shortSettings)])
	}},
	{"pack", table.IntegerScalar, func(r *engine.Result) table.Cell { return number(float64(max(r.Shared, 1))) }},
	{"input_tokens", table.IntegerScalar, func(r *engine.Result) table.Cell { return share(r, float64(r.InputTokens)) }},
	{"output_tokens", table.IntegerScalar, func(r *engine.Result) table.Cell { return share(r, float64(r.OutputTokens)) }},
	{"cost", table.FloatScalar, func(r *engine.Result) table.Cell {
		if r.Cost == 0 { // The run had no prices.
			return null
		}
		return share(r, r.Cost)
	}},
	{"seconds", table.FloatScalar, func(r *engine.Result) table.Cell {
		if r.Took == 0 {
			return null
		}
		return number(r.Took.Seconds())
	}},
	{"reasoning", table.TextScalar, func(r *engine.Result) table.Cell {
		return textOrNull(gjson.Get(r.Details, "reasoning").Str)
	}},
	{"logprobs", table.JSONScalar, func(r *engine.Result) table.Cell {
		if logprobs := gjson.Get(r.Details, "logprobs"); logprobs.Exists() {
			return table.Cell{Kind: table.JSON, Value: logprobs.Raw}
		}
		return null
	}},
}

// details returns those that follow the fields.
func (l Layout) details() []detail {
	switch {
	case !l.Details:
		return nil
	case l.Model:
		return allDetails[1:]
	}
	return allDetails
}

func share(r *engine.Result, amount float64) table.Cell {
	if r.Duplicate {
		return number(0)
	}
	return number(amount)
}

func number(n float64) table.Cell {
	return table.Cell{Kind: table.JSON, Value: strconv.FormatFloat(n, 'f', -1, 64)}
}

func textOrNull(text string) table.Cell {
	if text == "" {
		return null
	}
	return table.TextCell(text)
}
