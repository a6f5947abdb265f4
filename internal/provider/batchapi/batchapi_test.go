package batchapi

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/provider"
)

// The tests of package job run whole batches against the simulator. These cover what that does not send.

const key = "sk-test-0123456789"

type server func(*http.Request) (status int, header http.Header, body string)

func (s server) RoundTrip(req *http.Request) (*http.Response, error) {
	status, header, body := s(req)
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func always(status int, body string) server {
	return func(*http.Request) (int, http.Header, string) { return status, nil, body }
}

func client(t *testing.T, known string, s http.RoundTripper) *Client {
	t.Helper()
	p, _ := provider.Lookup(known)
	c, err := New(p, "https://api.test", p.Header(key), s)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestErrorsSayWhatToDo(t *testing.T) {
	for _, tt := range []struct {
		status        int
		code, message string
		want          Kind
	}{
		{400, "token_limit_exceeded", "Try later.", QueueFull},
		{429, "", "This would exceed your limit of requests in the processing queue.", QueueFull},
		{429, "rate_limit_exceeded", "Slow down.", Busy},
		{429, "insufficient_quota", "Nothing can be queued.", Rejected},
		{400, "", "Cannot find file file-1.", Busy},
		{413, "", "", TooLarge},
		{400, "too_many_tasks", "", TooLarge},
		{404, "", "", NotFound},
		{401, "", "The key " + key + " is wrong.", Rejected},
		{503, "", "The queue is down.", Temporary},
	} {
		body := fmt.Sprintf(`{"error":{"code":%q,"message":%q}}`, tt.code, tt.message)
		_, err := client(t, "azure", always(tt.status, body)).Get(t.Context(), "b")
		if KindOf(err) != tt.want || strings.Contains(err.Error(), key) {
			t.Errorf("%d %s: got %v of the kind %d", tt.status, body, err, KindOf(err))
		}
	}
}

func TestAFailedBatchSaysWhy(t *testing.T) {
	const body = `{"id":"b","status":"Failed","output_file_id":"","request_counts":{"total":null},"errors":{"data":[
		{"code":"token_limit_exceeded","message":"Limit: 2,000,000 enqueued tokens.","line":7}]}}`
	b, err := client(t, "azure", always(200, body)).Get(t.Context(), "b")
	if err != nil || b.State != Ended || b.Outputs != nil {
		t.Fatalf("got %+v, %v", b, err)
	}
	if f := b.Failure; f.Kind != QueueFull || f.QueueTokens != 2_000_000 || f.Line != 7 {
		t.Errorf("got %+v", f)
	}
}

func TestTimesAreByThisMachinesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		theirs := time.Now().Add(5 * time.Hour).UTC()
		for _, created := range []string{fmt.Sprint(theirs.Unix()), theirs.Format(`"` + time.RFC3339 + `"`)} {
			s := server(func(*http.Request) (int, http.Header, string) {
				return 200, http.Header{"Date": {theirs.Format(http.TimeFormat)}}, `{"id":"b","created_at":` + created + `}`
			})
			b, err := client(t, "openai", s).Get(t.Context(), "b")
			if err != nil || !b.Created.Equal(time.Now()) {
				t.Errorf("%s: got %v, %v", created, b.Created, err)
			}
		}
	})
}

func TestResultsAreReadFromStorageThatNeverSeesTheKey(t *testing.T) {
	const lines = "\uFEFF" + `{"custom_id":"a","response":{"status_code":200,"body":{"x":1}},"error":null}
not JSON

{"custom_id":"b","response":{"status_code":400,"body":{"error":{}}}}
{"custom_id":"c","response":null,"error":{"code":"batch_expired"}}
{"custom_id":"d","response":null,"error":{"code":"invalid_prompt"}}
{"custom_id":"e","response":{"status_code":200,"bo`
	s := server(func(req *http.Request) (int, http.Header, string) {
		if req.URL.Host == "api.test" {
			return 302, http.Header{"Location": {"https://storage.test/f"}}, ""
		}
		if len(req.Header) > 0 {
			t.Errorf("the storage got %v", req.Header)
		}
		return 200, nil, lines
	})
	var got []string
	for r, err := range client(t, "azure", s).Results(t.Context(), Batch{Outputs: []string{"f"}}) {
		got = append(got, fmt.Sprintf("%s %d %s %v %v", r.ID, r.Status, r.Body, r.Succeeded, err))
	}
	want := []string{
		`a 200 {"x":1} true <nil>`, `b 400 {"error":{}} false <nil>`, `c 0  false <nil>`,
		`d 200 {"error":{"code":"invalid_prompt"}} false <nil>`,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAListThatNeverEndsIsAnError(t *testing.T) {
	var last error
	for _, err := range client(t, "openai", always(200, `{"data":[{"id":"b"}],"has_more":true}`)).List(t.Context()) {
		last = err
	}
	if last == nil {
		t.Error("the list ended well")
	}
}

type silent struct{}

func (silent) RoundTrip(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestASilentServerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := client(t, "anthropic", silent{}).Get(t.Context(), "b")
		if err == nil || KindOf(err) != Temporary || time.Since(start) != stallTimeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestARequestTakesOneLine(t *testing.T) {
	got := client(t, "groq", nil).AppendRequest(nil, true, "a", "/v1/embeddings", []byte("{\r\n\"input\":\"\\n\"}"))
	const want = `{"custom_id":"a","method":"POST","url":"/v1/embeddings","body":{  "input":"\n"}}` + "\n"
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}
