package results

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/table"
)

// batchColumns are the keys of a line in the output of a Batch API.
var batchColumns = []string{"id", "custom_id", "response", "error"}

// batchCells is [Layout.cells] for that format.
func (l Layout) batchCells(dst []table.Cell, r batch.Result) ([]table.Cell, error) {
	dst, err := l.inputCells(dst, r)
	if err != nil {
		return nil, err
	}
	response, failure := table.Cell{Kind: table.Null}, table.Cell{Kind: table.Null}
	if r.State == batch.Answered {
		body := []byte(gjson.Get(r.Output, "@ugly").Raw)
		if !gjson.Valid(r.Output) {
			body, err = json.Marshal(r.Output)
		}
		response = table.Cell{Kind: table.JSON, Value: fmt.Sprintf(`{"status_code":200,"request_id":"","body":%s}`, body)}
	} else {
		fault := map[string]string{"code": string(r.State), "message": "the request has no answer yet"}
		if r.State == batch.Failed {
			fault["code"], fault["message"] = r.Failure.Cause, r.Failure.Message
		}
		var object []byte
		object, err = json.Marshal(fault)
		failure = table.Cell{Kind: table.JSON, Value: string(object)}
	}
	return append(dst[:0], text(fmt.Sprint("batch_req_", r.Position)), l.input(dst, "custom_id"), response, failure), err
}
