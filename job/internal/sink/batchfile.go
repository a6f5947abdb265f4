package sink

import (
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
)

// batchColumns are the keys of a line in the output of a Batch API.
var batchColumns = []column{
	{name: "id", index: 0}, {name: "custom_id", index: 1}, {name: "response", index: 2}, {name: "error", index: 3},
}

// batchCells is [Layout.Cells] for that format.
func (l Layout) batchCells(buffer []table.Cell, r engine.Result) ([]table.Cell, error) {
	cells, err := l.inputCells(buffer, r)
	if err != nil {
		return nil, err
	}
	response, failure := null, null
	switch r.State {
	case engine.Answered:
		body := gjson.Get(r.Output, "@ugly").Raw
		if !gjson.Valid(r.Output) {
			body = quoted(r.Output)
		}
		response = table.Cell{Kind: table.JSON, Value: `{"status_code":200,"request_id":"","body":` + body + `}`}
	case engine.Failed:
		failure = batchError(r.Failure.Cause, r.Failure.Message)
	default:
		failure = batchError(string(r.State), "the request has no answer yet")
	}
	id := table.TextCell(fmt.Sprint("batch_req_", r.Position))
	return append(cells[:0], id, l.input(cells, "custom_id"), response, failure), nil
}

func batchError(code, message string) table.Cell {
	return table.Cell{Kind: table.JSON, Value: `{"code":` + quoted(code) + `,"message":` + quoted(message) + `}`}
}

func quoted(text string) string { return string(table.TextCell(text).AppendJSON(nil)) }
