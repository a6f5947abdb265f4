package provider

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
)

// errorNames are what each format calls an error of one status.
type errorNames struct{ kind, code, anthropic, google string }

var namesOfStatus = map[int]errorNames{
	400: {"invalid_request_error", "bad_request", "invalid_request_error", "INVALID_ARGUMENT"},
	401: {"invalid_request_error", "unauthorized", "authentication_error", "UNAUTHENTICATED"},
	403: {"invalid_request_error", "forbidden", "permission_error", "PERMISSION_DENIED"},
	404: {"invalid_request_error", "not_found", "not_found_error", "NOT_FOUND"},
	413: {"invalid_request_error", "request_too_large", "request_too_large", "INVALID_ARGUMENT"},
	429: {"rate_limit_error", "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"},
	500: {"server_error", "server_error", "api_error", "INTERNAL"},
	503: {"server_error", "service_unavailable", "overloaded_error", "UNAVAILABLE"},
	504: {"server_error", "timeout", "timeout_error", "DEADLINE_EXCEEDED"},
}

// ErrorBody returns a JSON error in the shape that the caller's SDK expects.
// The zero Call gives OpenAI's shape.
func (c Call) ErrorBody(status int, message string) []byte {
	names := cmp.Or(namesOfStatus[status], namesOfStatus[status/100*100], namesOfStatus[http.StatusInternalServerError])
	text := gjson.AppendJSONString(nil, message)
	p := cmp.Or(c.Provider, generic)
	switch api := cmp.Or(c.API, p.API); {
	case api == Messages:
		return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`, names.anthropic, text)
	case api.isGoogles():
		return fmt.Appendf(nil, `{"error":{"code":%d,"message":%s,"status":%q}}`, status, text, names.google)
	case p.numericCodes:
		return fmt.Appendf(nil, `{"error":{"code":%d,"message":%s}}`, status, text)
	case p.flatErrors:
		return fmt.Appendf(nil, `{"object":"error","message":%s,"type":%q,"param":null,"code":%q}`,
			text, names.kind, names.code)
	}
	return fmt.Appendf(nil, `{"error":{"message":%s,"type":%q,"param":null,"code":%q}}`, text, names.kind, names.code)
}
