package bench

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"

	jobs "github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// A bodyRecorder keeps the last body that was posted to each path.
type bodyRecorder struct {
	http.RoundTripper
	bodies map[string]string
}

func (r bodyRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPost {
		body := must(io.ReadAll(req.Body))
		r.bodies[req.URL.Path] = string(body)
		req = req.Clone(req.Context())
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	return r.RoundTripper.RoundTrip(req)
}

// postedByBatchJob runs a job of two rows through the Batch API, and returns what it posted.
func postedByBatchJob(t *testing.T, dialect sluicetest.Dialect, spec jobs.Spec) map[string]string {
	dir := t.TempDir()
	var picture bytes.Buffer
	must(0, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))))
	must(0, os.WriteFile(filepath.Join(dir, "a.png"), picture.Bytes(), 0o600))
	spec.Input = filepath.Join(dir, "in.csv")
	must(0, os.WriteFile(spec.Input, []byte("text\none\ntwo\n"), 0o600))
	spec.Provider, spec.BaseURL, spec.BatchAPI, spec.Store = dialect.String(), "http://sim.test", true, "memory"

	recorder := bodyRecorder{bodies: map[string]string{}}
	synctest.Test(t, func(t *testing.T) {
		recorder.RoundTripper = sluicetest.New(sluicetest.Config{Dialect: dialect, Batches: &sluicetest.Batches{}})
		summary := must(jobs.Run(t.Context(), spec, jobs.Options{Base: recorder, Logger: slog.New(slog.DiscardHandler)}))
		if summary.Job.Answered != 2 {
			t.Fatalf("got %+v", summary.Job)
		}
	})
	return recorder.bodies
}

// checkDecodes checks that an SDK's type holds all of a JSON text: what it does not know, it would not write back.
func checkDecodes[T any](t *testing.T, sent string) {
	t.Helper()
	var params T
	must(0, json.Unmarshal([]byte(sent), &params))
	written := must(json.Marshal(params))
	var want, got any
	must(0, json.Unmarshal([]byte(sent), &want))
	must(0, json.Unmarshal(written, &got))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%T makes\n%s\nof\n%s", params, written, sent)
	}
}

// firstBody returns the body of the first request in an uploaded form.
func firstBody(form string) string {
	var line struct{ Body json.RawMessage }
	must(0, json.NewDecoder(strings.NewReader(form[strings.IndexByte(form, '{'):])).Decode(&line))
	return string(line.Body)
}

func TestSDKTypesHoldWhatABatchJobSends(t *testing.T) {
	full := jobs.Spec{
		Model: "gpt-5.6", System: "Be brief.", Prompt: strings.Repeat("An instruction. ", 400) + "{{text}}",
		Fields: []string{"mood:good|bad"}, Attach: []string{"a.png"}, Temperature: new(0.5),
	}
	posted := postedByBatchJob(t, sluicetest.OpenAI, full)
	checkDecodes[openai.BatchNewParams](t, posted["/batches"])
	checkDecodes[openai.ChatCompletionNewParams](t, firstBody(posted["/files"]))

	posted = postedByBatchJob(t, sluicetest.OpenAI, jobs.Spec{Model: "m", Embed: "{{text}}"})
	checkDecodes[openai.BatchNewParams](t, posted["/batches"])
	checkDecodes[openai.EmbeddingNewParams](t, firstBody(posted["/files"]))

	// The SDK's type has no temperature. It has texts only as blocks, where the API also takes a plain string.
	full.Model, full.Temperature = "claude", nil
	posted = postedByBatchJob(t, sluicetest.Anthropic, full)
	plainSystem := regexp.MustCompile(`"system":("(?:[^"\\]|\\.)*")`)
	asBlocks := plainSystem.ReplaceAllString(posted["/v1/messages/batches"], `"system":[{"type":"text","text":$1}]`)
	checkDecodes[anthropic.MessageBatchNewParams](t, asBlocks)
}
