package provider

import (
	"bytes"
	"cmp"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"

	"github.com/tidwall/gjson"
)

// An LLM provider keeps a quota for each endpoint and model, so a refusal to transcribe says nothing about
// speech. Other APIs mostly keep one quota for all their paths, so only these endpoints are told apart.
var (
	plainEndpoint = regexp.MustCompile(`/(?:v\d\w*|api|deployments/[^/]+)/(` +
		`audio/(?:speech|transcriptions|translations)|images/(?:generations|edits|variations)|moderations|rerank|ocr|` +
		`realtime|messages/count_tokens|responses/input_tokens)/?$`)
	// Google's and Amazon's name the model in the path.
	modelEndpoint = regexp.MustCompile(`/models/([^/:]+):(\w+)$|^/model/(.+)/((?:invoke|converse)[a-z-]*)$`)
)

// scope names the quota of a request whose format is not recognised. It is empty for the account's own.
func scope(r *http.Request, body []byte) string {
	var model, endpoint string
	if match := modelEndpoint.FindStringSubmatch(r.URL.Path); match != nil {
		model, endpoint = match[1]+match[3], match[2]+match[4]
	} else if match := plainEndpoint.FindStringSubmatch(r.URL.Path); match != nil {
		model = cmp.Or(modelInPath(r.URL.Path, Unrecognised), modelInBody(r.Header, body), r.URL.Query().Get("model"))
		endpoint = match[1]
	}
	if model == "" {
		return modelName(endpoint)
	}
	return modelName(model + " (" + endpoint + ")")
}

// modelInBody returns the model that a JSON body or a form names, or "".
func modelInBody(h http.Header, body []byte) string {
	_, params, _ := mime.ParseMediaType(first(h, "Content-Type"))
	if params["boundary"] == "" {
		return gjson.GetBytes(body, "model").Str
	}
	form := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	for {
		part, err := form.NextRawPart()
		if err != nil {
			return ""
		}
		if part.FormName() == "model" {
			name, _ := io.ReadAll(io.LimitReader(part, maxModelLen)) // A broken form names what it got to.
			return string(name)
		}
	}
}
