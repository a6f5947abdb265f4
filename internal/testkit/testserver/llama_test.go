package testserver

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func postJSON(t *testing.T, url, body string) gjson.Result {
	t.Helper()
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(reply)
}

func TestLlamaFollowsASchemaToItsEnd(t *testing.T) {
	t.Parallel()
	reply := postJSON(t, StartLlama(t).URL+"/v1/chat/completions", `{"max_tokens":500,
		"messages":[{"role":"user","content":"Hello"}],
		"response_format":{"type":"json_schema","json_schema":{"name":"a","schema":{
			"type":"object","required":["word"],"properties":{"word":{"type":"string"}},
			"additionalProperties":false}}}}`)
	word := gjson.Get(reply.Get("choices.0.message.content").Str, "word")
	if reply.Get("choices.0.finish_reason").Str != "stop" || word.Type != gjson.String {
		t.Errorf("got %s", reply.Raw)
	}
}

func TestLlamaEmbeds(t *testing.T) {
	t.Parallel()
	reply := postJSON(t, StartLlamaEmbeddings(t).URL+"/v1/embeddings", `{"input":["one","two"]}`)
	one, two := reply.Get("data.0.embedding"), reply.Get("data.1.embedding")
	if len(one.Array()) != LlamaDimensions || one.Raw == two.Raw {
		t.Errorf("got %s", reply.Raw)
	}
}
