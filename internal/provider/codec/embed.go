package codec

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// embedLimits are the most texts and tokens that one call may hold.
type embedLimits struct{ texts, tokens int }

// openAIEmbedLimits are the highest that any provider documents, so they bound a server that states none.
var openAIEmbedLimits = embedLimits{texts: 2048, tokens: 300_000}

// EmbedLimits returns the most texts and tokens that one call for embeddings may hold. Where the provider
// documents none they are an upper bound, and the server may take less.
func (c *Codec) EmbedLimits() (texts, tokens int) {
	limits := cmp.Or(c.server.embedLimits, openAIEmbedLimits)
	return limits.texts, limits.tokens
}

// VectorBytes returns the size of the vectors that the extra fields ask for, or 0 if they do not say.
func (c *Codec) VectorBytes() int {
	return float32Size * int(gjson.GetBytes(c.settings.Extra, "[dimensions,outputDimensionality].0").Int())
}

// asksForBase64 reports whether vectors are asked for as bytes. Those do not show their type, so they are known to
// be float32 only if no extra field could have chosen another.
func (c *Codec) asksForBase64() bool {
	extra := gjson.ParseBytes(c.settings.Extra).Map()
	delete(extra, "dimensions")
	return c.format.api() == provider.Embeddings && !c.settings.Form.NoBase64 && len(extra) == 0
}

// embeddingsFormat is OpenAI's API for embeddings.
type embeddingsFormat struct{}

func (embeddingsFormat) api() provider.API { return provider.Embeddings }

func (embeddingsFormat) path(string) string { return "/embeddings" }

func (embeddingsFormat) draft(c *Codec, d *draft, _ bool) (contentAt, capAt string) {
	d.set("model", c.settings.Model)
	d.set("input", "")
	if c.asksForBase64() {
		d.set("encoding_format", "base64") // a quarter of the size, and exact
	}
	d.merge("", c.settings.Extra)
	return "input", ""
}

func (embeddingsFormat) appendContent(c *Codec, body []byte, r Request) []byte {
	body = append(body, '[')
	for _, text := range r.Texts {
		body = appendString(appendComma(body), c.shared, text)
	}
	return append(body, ']')
}

// geminiEmbeddingsFormat is Google's batchEmbedContents, in which each text has a request of its own.
type geminiEmbeddingsFormat struct{}

func (geminiEmbeddingsFormat) api() provider.API { return provider.GeminiEmbeddings }

func (geminiEmbeddingsFormat) path(model string) string {
	return "/" + geminiModel(model) + ":batchEmbedContents"
}

func (geminiEmbeddingsFormat) draft(_ *Codec, d *draft, _ bool) (contentAt, capAt string) {
	d.set("requests", "")
	return "requests", ""
}

func (geminiEmbeddingsFormat) appendContent(c *Codec, body []byte, r Request) []byte {
	var common draft
	common.set("model", geminiModel(c.settings.Model))
	common.merge("", c.settings.Extra)
	if n := gjson.GetBytes(common.body, "dimensions"); n.Exists() {
		common.set("dimensions", nil)
		common.set("outputDimensionality", json.RawMessage(n.Raw))
	}
	start := gjson.GetBytes(common.body, "@ugly").Raw
	start = strings.TrimSuffix(start, "}") + `,"content":{"parts":[{"text":`

	body = append(body, '[')
	for _, text := range r.Texts {
		body = append(appendComma(body), start...)
		body = append(appendString(body, c.shared, text), "}]}}"...)
	}
	return append(body, ']')
}

// embeddingsOf returns the vectors of a reply as they were written, in the order of their texts. It returns
// nil unless the indexes are exactly 0 to n-1, since a vector must never go to another text.
func embeddingsOf(api provider.API, root gjson.Result) []gjson.Result {
	if api == provider.OllamaEmbeddings {
		return root.Get("embeddings").Array()
	}
	if api == provider.GeminiEmbeddings {
		if one := root.Get("embedding.values"); one.Exists() {
			return []gjson.Result{one}
		}
		var vectors []gjson.Result
		for item := range root.Get("embeddings").Values() {
			vectors = append(vectors, item.Get("values"))
		}
		return vectors
	}
	items := root.Get("data").Array()
	vectors := make([]gjson.Result, len(items))
	for position, item := range items {
		i, err := strconv.Atoi(item.Get("index").Raw)
		// Servers that are built on Protocol Buffers leave out an index of zero.
		if position == 0 && !item.Get("index").Exists() {
			i, err = 0, nil
		}
		if err != nil || i < 0 || i >= len(items) || vectors[i].Exists() {
			return nil
		}
		vectors[i] = item.Get("embedding")
		if !vectors[i].Exists() {
			return nil
		}
	}
	return vectors
}

// embeddingsText returns a reply's one vector as JSON, or several as an array in the order of their indexes.
func embeddingsText(api provider.API, root gjson.Result) string {
	vectors := embeddingsOf(api, root)
	if vectors == nil {
		vectors = root.Get("data.#.embedding").Array()
	}
	texts := make([]string, len(vectors))
	for i, vector := range vectors {
		texts[i] = strings.Join(strings.Fields(vector.Raw), "")
	}
	if len(texts) == 1 {
		return texts[0]
	}
	return "[" + strings.Join(texts, ",") + "]"
}

const float32Size = 4

// packVectors returns vectors as little-endian float32, or nil unless all are sound and of one length.
func packVectors(vectors []gjson.Result) [][]byte {
	var packed [][]byte
	size := 0
	for i, vector := range vectors {
		data := packVector(vector, size)
		if len(data) == 0 || i > 0 && len(data) != size {
			return nil
		}
		packed, size = append(packed, data), len(data)
	}
	return packed
}

// packVector reads base64 or an array of numbers. It returns nil for anything but finite numbers, and for
// nothing but zeros, which an overloaded server may give.
func packVector(vector gjson.Result, sizeHint int) []byte {
	data := make([]byte, 0, sizeHint)
	switch {
	case vector.Type == gjson.String:
		var err error
		data, err = base64.StdEncoding.AppendDecode(data, []byte(vector.Str))
		if err != nil || len(data)%float32Size != 0 {
			return nil
		}
	case vector.IsArray():
		for text := range strings.SplitSeq(strings.TrimSuffix(vector.Raw[1:], "]"), ",") {
			x, err := strconv.ParseFloat(strings.TrimSpace(text), 32)
			if err != nil {
				return nil
			}
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(x)))
		}
	}
	allZero := true
	for number := range slices.Chunk(data, float32Size) {
		x := float64(math.Float32frombits(binary.LittleEndian.Uint32(number)))
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return nil
		}
		allZero = allZero && x == 0
	}
	if allZero {
		return nil
	}
	return data
}
