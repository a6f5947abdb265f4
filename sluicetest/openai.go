package sluicetest

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

var chatAPI = &api{
	parse: func(r *request, body gjson.Result) {
		r.addMessages(body.Get("messages"), "content")
		r.MaxTokens = int(first(body, "max_completion_tokens", "max_tokens").Int())
		r.stream = body.Get("stream").Bool()
		r.schema = formatSchema(body.Get("response_format"))
	},
	plain: func(r *request, a answer) string {
		return chatStart(r, "chat.completion") + `[{"index":0,"message":{"role":"assistant","content":` + quote(a.text) +
			`},"logprobs":null,"finish_reason":"` + a.finishReason("stop", "length") + `"}],"usage":` + chatUsage(r, a) + `}`
	},
	stream:     chatStream,
	empty:      `{"id":"chatcmpl-sim","object":"chat.completion","choices":[]}`,
	errorBody:  openAIError,
	errorEvent: data,
}

// formatSchema returns the schema that an output format asks for, if any.
func formatSchema(format gjson.Result) string {
	if schema := first(format, "json_schema.schema", "schema"); schema.Exists() {
		return schema.Raw
	}
	if strings.HasPrefix(format.Get("type").Str, "json") {
		return anyObject
	}
	return ""
}

// chatStart is a completion or a chunk, up to the value of "choices".
func chatStart(r *request, object string) string {
	return `{"id":"chatcmpl-sim","object":"` + object + `","created":` + strconv.FormatInt(time.Now().Unix(), 10) +
		`,"model":` + quote(r.Model) + `,"choices":`
}

func chatUsage(r *request, a answer) string {
	return `{"prompt_tokens":` + strconv.Itoa(r.input) + `,"completion_tokens":` + strconv.Itoa(a.tokens) +
		`,"total_tokens":` + strconv.Itoa(r.input+a.tokens) + `}`
}

func chatStream(r *request, a answer) []string {
	start, asked := chatStart(r, "chat.completion.chunk"), gjson.Get(r.Body, "stream_options.include_usage").Bool()
	noUsage := ""
	if asked {
		noUsage = `,"usage":null`
	}
	chunk := func(delta, finish, rest string) string {
		return data(start + `[{"index":0,"delta":{` + delta + `},"logprobs":null,"finish_reason":` + finish + `}]` + rest + `}`)
	}
	var chunks []string
	for _, piece := range a.pieces() {
		chunks = append(chunks, chunk(`"content":`+quote(piece), "null", noUsage))
	}
	chunks[0] = chunk(`"role":"assistant","content":""`, "null", noUsage) + chunks[0]

	rest := noUsage
	if r.dialect.unaskedUsage != "" {
		rest = fmt.Sprintf(r.dialect.unaskedUsage, chatUsage(r, a))
	}
	last := chunk("", a.finishReason(`"stop"`, `"length"`), rest)
	if asked {
		last += data(start + `[],"usage":` + chatUsage(r, a) + `}`)
	}
	return append(chunks, last+data("[DONE]"))
}

var responsesAPI = &api{
	parse: func(r *request, body gjson.Result) {
		r.addMessage(first(body, "instructions"))
		if input := body.Get("input"); input.IsArray() {
			r.addMessages(input, "content")
		} else {
			r.Prompt = r.addMessage(input)
		}
		r.MaxTokens = int(body.Get("max_output_tokens").Int())
		r.stream = body.Get("stream").Bool()
		r.schema = formatSchema(body.Get("text.format"))
	},
	plain:     finishedResponse,
	stream:    responsesStream,
	empty:     `{"id":"resp_sim","object":"response","status":"completed","error":null,"output":[]}`,
	errorBody: openAIError,
	errorEvent: func(body string) string {
		return event("error", `"error":`+gjson.Get(body, "error").Raw)
	},
}

func response(r *request, status, details, output, usage string) string {
	return fmt.Sprintf(`{"id":"resp_sim","object":"response","created_at":%d,"status":%q,"error":null,"incomplete_details":%s,`+
		`"model":%s,"output":[%s],"parallel_tool_calls":true,"tool_choice":"auto","tools":[],"usage":%s}`,
		time.Now().Unix(), status, details, quote(r.Model), output, usage)
}

func finishedResponse(r *request, a answer) string {
	status := a.finishReason("completed", "incomplete")
	usage := fmt.Sprintf(`{"input_tokens":%d,"input_tokens_details":{"cached_tokens":0},"output_tokens":%d,`+
		`"output_tokens_details":{"reasoning_tokens":0},"total_tokens":%d}`, r.input, a.tokens, r.input+a.tokens)
	return response(r, status, a.finishReason("null", `{"reason":"max_output_tokens"}`), outputItem(status, outputText(a.text)), usage)
}

func outputItem(status, content string) string {
	return `{"id":"msg_sim","type":"message","status":"` + status + `","role":"assistant","content":[` + content + `]}`
}

func outputText(text string) string {
	return `{"type":"output_text","annotations":[],"logprobs":[],"text":` + quote(text) + `}`
}

func responsesStream(r *request, a answer) []string {
	const part = `"item_id":"msg_sim","output_index":0,"content_index":0,`
	sequence := -1
	next := func(name, fields string) string {
		sequence++
		return event("response."+name, `"sequence_number":`+strconv.Itoa(sequence)+","+fields)
	}
	started := `"response":` + response(r, "in_progress", "null", "", "null")
	opening := next("created", started) + next("in_progress", started) +
		next("output_item.added", `"output_index":0,"item":`+outputItem("in_progress", "")) +
		next("content_part.added", part+`"part":`+outputText(""))
	var chunks []string
	for _, piece := range a.pieces() {
		chunks = append(chunks, next("output_text.delta", part+`"logprobs":[],"delta":`+quote(piece)))
	}
	chunks[0] = opening + chunks[0]
	status := a.finishReason("completed", "incomplete")
	return append(chunks, next("output_text.done", part+`"logprobs":[],"text":`+quote(a.text))+
		next("content_part.done", part+`"part":`+outputText(a.text))+
		next("output_item.done", `"output_index":0,"item":`+outputItem(status, outputText(a.text)))+
		next(status, `"response":`+finishedResponse(r, a)))
}

const (
	defaultDimensions = 8
	maxDimensions     = 4096
)

var embeddingsAPI = &api{
	parse: func(r *request, body gjson.Result) {
		var texts []string
		for _, input := range embeddingInputs(body) {
			texts = append(texts, input.String())
			if input.IsArray() {
				r.input += len(input.Array())
			} else {
				r.input += Tokens(input.Str)
			}
		}
		r.Prompt = strings.Join(texts, "\n")
	},
	plain:     embeddings,
	empty:     `{"object":"list","data":[]}`,
	errorBody: openAIError,
}

// embeddingInputs returns strings, or lists of token numbers.
func embeddingInputs(body gjson.Result) []gjson.Result {
	input := body.Get("input")
	if input.Get("0").Type == gjson.Number && input.IsArray() {
		return []gjson.Result{input}
	}
	return input.Array()
}

func embeddings(r *request, _ answer) string {
	body := gjson.Parse(r.Body)
	dimensions := int(min(body.Get("dimensions").Int(), maxDimensions))
	if dimensions < 1 {
		dimensions = defaultDimensions
	}
	packed := body.Get("encoding_format").Str == "base64" // which the Python and Node SDKs ask for unbidden
	var items []string
	for i, input := range embeddingInputs(body) {
		items = append(items, fmt.Sprintf(`{"object":"embedding","index":%d,"embedding":%s}`, i, vector(input.String(), dimensions, packed)))
	}
	return fmt.Sprintf(`{"object":"list","data":[%s],"model":%s,"usage":{"prompt_tokens":%d,"total_tokens":%[3]d}}`,
		strings.Join(items, ","), quote(r.Model), r.input)
}

func vector(text string, dimensions int, packed bool) string {
	var b []byte
	for i, random := 0, hash(text); i < dimensions; i, random = i+1, mix(random) {
		x := float64(between(random, -1024, 1024)) / 1024 // exact in both encodings
		if packed {
			b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(x)))
		} else {
			b = strconv.AppendFloat(append(b, ','), x, 'f', -1, 64)
		}
	}
	if packed {
		return `"` + base64.StdEncoding.EncodeToString(b) + `"`
	}
	return "[" + string(b[1:]) + "]"
}
