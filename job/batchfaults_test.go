package job_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

func respond(status int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestFilesThatCannotBeDeletedHoldUpNoJob(t *testing.T) {
	simulateBatches(t, batchProtocols, 10, config{Batches: &batches{}}, func(r *rig) {
		r.tamper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodDelete {
				return respond(http.StatusInternalServerError, "")
			}
			return r.sim.RoundTrip(req)
		})
		within(r, "time", r.finish(0).Took, 0, time.Minute)
		r.checkAnswers(answerTo)
		equal(r, "batches in the journal", len(r.status().Batches), 0)
	})
}

func TestAShortDeadlineLeavesTheBatchAShareOfTheTime(t *testing.T) {
	simulateBatches(t, batchProtocols, 400, config{Batches: &batches{Duration: 10 * time.Second}}, func(r *rig) {
		r.spec.Deadline = 90 * time.Second
		r.finish(0)
		equal(r, "live calls", r.sim.Stats().Calls, 0)
	})
}

func TestADeadlineIsRefusedWhereNoCallCanGoLive(t *testing.T) {
	simulateBatches(t, []sluicetest.Dialect{sluicetest.Azure}, 3, config{Batches: &batches{}}, func(r *rig) {
		r.spec.Deadline = time.Hour
		r.checkSays(r.refuseToStart(), "takes no live calls")
	})
}

func TestAnUploadIsPolledWhileItIsPending(t *testing.T) {
	simulateBatches(t, []sluicetest.Dialect{sluicetest.Azure}, 10, config{Batches: &batches{}}, func(r *rig) {
		ready := time.Now().Add(time.Minute)
		r.tamper(func(req *http.Request) (*http.Response, error) {
			status := "processed"
			if time.Now().Before(ready) {
				status = "pending"
			}
			isPost, path := req.Method == http.MethodPost, req.URL.Path
			switch {
			case isPost && strings.HasSuffix(path, "/files"):
				resp, err := r.sim.RoundTrip(req)
				r.check(err)
				defer resp.Body.Close()
				body, err := io.ReadAll(resp.Body)
				r.check(err)
				return respond(http.StatusOK, `{"status":"pending","id":`+gjson.GetBytes(body, "id").Raw+`}`)
			case req.Method == http.MethodGet && strings.Contains(path, "/files/") && !strings.HasSuffix(path, "/content"):
				return respond(http.StatusOK, `{"status":"`+status+`"}`)
			case isPost && status == "pending":
				return respond(http.StatusBadRequest, `{"error":{"message":"The import is not complete."}}`)
			}
			return r.sim.RoundTrip(req)
		})
		within(r, "time", r.finish(0).Took, time.Minute, 2*time.Minute)
		r.checkBoughtOnce()
	})
}

func TestABatchThatMayExistIsNotBoughtAgainWithAnotherAccount(t *testing.T) {
	simulateBatches(t, batchProtocols, 10, config{Batches: &batches{Duration: time.Minute}}, func(r *rig) {
		creation := map[string]int{"openai": 3, "anthropic": 2}[r.spec.Provider]
		equal(r, "killed", r.killAt(creation, true), true)

		dialect := map[string]sluicetest.Dialect{"openai": sluicetest.OpenAI, "anthropic": sluicetest.Anthropic}
		other, _ := r.provider("m", config{Dialect: dialect[r.spec.Provider], Batches: &batches{}})
		options := r.options()
		options.Getenv = func(name string) string { return strings.ReplaceAll(r.options().Getenv(name), "test", "other") }
		_, err := job.Run(r.Context(), r.spec, options)
		if err == nil || other.BatchStats().Created > 0 {
			r.Fatalf("got %v and %+v", err, other.BatchStats())
		}
		r.checkSays(err.Error(), "another key")

		r.hosts["m.test"] = r.sim
		r.finish(0)
		r.checkBoughtOnce()
	})
}
