package provider

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// envelopeNames are the members that APIs put around a result or an error, in lower case and without separators.
var envelopeNames = []string{
	"code", "statuscode", "errorcode", "status", "type", "object", "message", "detail", "details", "reason",
	"errormessage", "errordescription", "retryafter", "documentationurl",
	"id", "requestid", "traceid", "userid", "jsonrpc", "timestamp", "path", "meta", "extensions",
}

var separators = strings.NewReplacer("_", "", "-", "")

// An envelope is what the top level of an unknown API's reply says about the call.
type envelope struct {
	failure    gjson.Result // its "error" or "errors", if that holds anything
	saysFailed bool         // as with "ok": false
	hasPayload bool
}

func readEnvelope(root gjson.Result) (e envelope) {
	for key, value := range root.ForEach {
		name := separators.Replace(strings.ToLower(key.Str))
		isVerdict := name == "ok" || name == "success"
		isErrorName := name == "error" || name == "errors"
		switch {
		case isVerdict && value.Type == gjson.False, name == "status" && strings.EqualFold(value.Str, "error"):
			e.saysFailed = true
		case holdsNothing(value), isErrorName && value.Type == gjson.False, slices.Contains(envelopeNames, name):
		case isErrorName && value.Type != gjson.Number: // A number may be a measurement or a count.
			e.failure = value
		default:
			e.hasPayload = true
		}
	}
	return e
}

func holdsNothing(v gjson.Result) bool {
	return v.Type == gjson.Null || v.Raw == `""` || v.Type == gjson.JSON && isEmpty(v)
}

// faultInEnvelope returns the error that an unknown API has sent with a good status, if it has. An error beside a
// payload is part of an answer, unless the reply also says that the call failed.
func faultInEnvelope(body string) (f fault, found bool) {
	root := gjson.Parse(body)
	if !root.IsObject() {
		return f, false
	}
	e := readEnvelope(root)
	if e.hasPayload && (!e.saysFailed || !e.failure.Exists()) {
		return f, false
	}
	f = parseFault(body)
	if f.message == "" && e.failure.Type == gjson.JSON {
		f = parseFault(e.failure.Raw)
	}
	explained := f.message != "" && (e.saysFailed || f.codedStatus() != 0)
	if f.codedStatus() == 0 && f.wordedStatus() == 0 {
		// The server works and has declined. To send the call again might repeat an effect.
		f.status = http.StatusBadRequest
	}
	f.message = cmp.Or(f.message, body)
	return f, e.failure.Exists() || explained
}
