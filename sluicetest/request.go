package sluicetest

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// An api is one wire format for requests and answers.
type api struct {
	parse  func(r *request, body gjson.Result)
	plain  func(r *request, a answer) string
	stream func(r *request, a answer) []string // at least two chunks
	empty  string                              // a reply with no answer in it

	errorBody  func(*problem) string
	errorEvent func(body string) string
}

// A request is a call as the provider understands it.
type request struct {
	Call
	api     *api
	dialect *dialect
	hash    uint64 // of the prompt
	input   int    // tokens
	stream  bool
	schema  string // for structured output
	tool    string // which the answer must call
	invalid string // what is wrong with the request
}

const (
	messageTokens    = 4
	attachmentTokens = 85
	largestCap       = 1 << 30
)

func parseRequest(req *http.Request, body string, d *dialect) *request {
	r := &request{Call: Call{Request: req, Body: body}, api: apiOf(req), dialect: d}
	switch {
	case r.api == otherAPI:
		if r.Prompt = body; body == "" {
			r.Prompt = req.URL.RequestURI()
		}
	case !gjson.Valid(body):
		r.invalid = "The request body is not valid JSON."
	default:
		json := gjson.Parse(body)
		r.Model = json.Get("model").Str
		if _, rest, ok := strings.Cut(req.URL.Path, "/deployments/"); ok {
			r.Model, _, _ = strings.Cut(rest, "/")
		}
		r.api.parse(r, json)
		r.Model = strings.Clone(r.Model) // it outlives the body, as a map's key
		if r.input == 0 {
			r.invalid = "The request has no messages or input."
		} else if r.MaxTokens < 0 || r.MaxTokens > largestCap {
			r.invalid = "The output cap is out of range."
		}
	}
	r.hash = hash(r.Prompt)
	return r
}

func apiOf(req *http.Request) *api {
	ends := func(suffix string) bool { return strings.HasSuffix(req.URL.Path, suffix) }
	switch {
	case req.Method != http.MethodPost:
	case ends("/chat/completions"):
		return chatAPI
	case ends("/responses"):
		return responsesAPI
	case ends("/embeddings"):
		return embeddingsAPI
	case ends("/v1/messages"):
		return anthropicAPI
	case ends(":generateContent"), ends(":streamGenerateContent"):
		return geminiAPI
	}
	return otherAPI
}

var otherAPI = &api{
	plain:     func(_ *request, a answer) string { return `{"answer":` + quote(a.text) + `}` },
	empty:     `{}`,
	errorBody: openAIError,
}

// addMessages counts a conversation, whose messages keep their content under
// the given key, and takes the last user message as the prompt.
func (r *request) addMessages(messages gjson.Result, key string) {
	if !messages.IsArray() {
		return
	}
	for _, m := range messages.ForEach {
		text := r.addMessage(m.Get(key))
		if role := m.Get("role").Str; role == "user" || role == "" {
			r.Prompt = text
		}
	}
}

// addMessage counts content, a string or a list of parts, and returns its text.
func (r *request) addMessage(content gjson.Result) string {
	if !content.Exists() {
		return ""
	}
	text := content.Str
	if content.IsArray() {
		var texts []string
		for _, part := range content.ForEach {
			if t := part.Get("text"); t.Exists() {
				texts = append(texts, t.Str)
			} else {
				r.input += attachmentTokens
			}
		}
		text = strings.Join(texts, "\n")
	}
	r.input += messageTokens + Tokens(text)
	return text
}

// first returns the value at the first of the paths that has one.
func first(json gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if v := json.Get(path); v.Type != gjson.Null {
			return v
		}
	}
	return gjson.Result{}
}

func quote(text string) string {
	return string(gjson.AppendJSONString(make([]byte, 0, len(text)+16), text))
}

// data is a server-sent event with no name.
func data(json string) string { return "data: " + json + "\n\n" }

// event is a server-sent event whose JSON repeats its name before the fields.
func event(name, fields string) string {
	if fields != "" {
		fields = "," + fields
	}
	return "event: " + name + "\n" + data(`{"type":"`+name+`"`+fields+`}`)
}

func namedError(body string) string { return "event: error\n" + data(body) }

// finishReason picks an API's word for how an answer ended.
func (a answer) finishReason(whole, cut string) string {
	if a.cut {
		return cut
	}
	return whole
}
