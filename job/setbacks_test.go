package job_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// retryCalls retries the job's rows for a cause, and returns how many calls that took.
func (r *rig) retryCalls(cause string) int {
	r.Helper()
	giveURL := func(s *job.Spec) error {
		s.URL, s.Body = r.spec.URL, r.spec.Body
		return nil
	}
	summary, err := job.Retry(r.Context(), r.path("in.db"), cause, giveURL, r.options())
	r.check(err)
	return summary.Run.Sent
}

func TestASmallBudgetIsUsedUpAndNeverSpinsOnARow(t *testing.T) {
	price := sluicetest.Price{Input: 3, Output: 15}
	simulate(t, "used up", 3000, config{Price: price, MinOutput: 50, MaxOutput: 60}, func(r *rig) {
		r.prices(price, 0.1)
		_, _ = stop[*batch.BudgetError](r)
		within(r, "spent", r.sim.Spent(), 0.09, 0.1)
	})
	simulate(t, "a row that always fails", 1, config{Price: price, FailOn: "row 0"}, func(r *rig) {
		r.prices(price, 0.1)
		r.finish(1)
		within(r, "calls for the row", r.sent("row 0"), batch.DefaultAttempts, batch.DefaultAttempts+plainerTries)
	})
}

func TestARowThatIsTooLargeAtAnyCapIsSoonGivenUp(t *testing.T) {
	c := config{Dialect: sluicetest.OpenAI, MinOutput: 600, MaxOutput: 700, Script: func(c call) (r reply) {
		if c.Prompt == "row 19" {
			r = reply{Status: 413, Body: "Request Entity Too Large", Delay: time.Second}
		}
		return r
	}}
	simulate(t, "413", 20, c, func(r *rig) {
		r.finish(1)
		within(r, "calls of the retry", r.retryCalls(""), 1, 1+plainerTries)
	})
}

func TestOneTargetInTroubleHoldsUpNoRowOfAnother(t *testing.T) {
	c := config{Dialect: sluicetest.OpenAI, Limits: spentBucket(120, sluice.Requests), Script: func(c call) (r reply) {
		if rowNumber(c.Prompt)%10 == 5 {
			r = reply{Status: 400, Body: `{"error":{"message":"Too long.","code":"context_length_exceeded"}}`}
		}
		return r
	}}
	simulate(t, "a fallback that is down", 400, c, func(r *rig) {
		_, other := r.provider("other", config{Outages: []sluicetest.Outage{{For: day}}})
		r.spec.Fallbacks = []job.Target{other}
		r.writeOnce()
		ctx, cancel := context.WithTimeout(r.Context(), 210*time.Second)
		defer cancel()
		summary, err := job.Run(ctx, r.spec, r.options())
		if e, is := errors.AsType[*job.Error](err); !is || e.Kind != job.Interrupted {
			r.Fatalf("the run ended with %v", err)
		}
		equal(r, "rows answered", summary.Job.Answered, 360)
	})
	c.Script = nil
	simulate(t, "a target that only refuses", 600, c, func(r *rig) {
		_, other := r.provider("other", config{Script: func(call) reply { return reply{Status: 429} }})
		r.spec.Targets, r.spec.MaxWait = []job.Target{other}, 2*time.Minute
		r.writeOnce()
		within(r, "time", r.finish(0).Took, 290*time.Second, 310*time.Second)
	})
}

func TestPackedAnswersThatAreInDoubtAreAllAskedAgain(t *testing.T) {
	c := config{Packs: sluicetest.Packs{Attention: 3}, Script: func(c call) (r reply) {
		if len(c.Rows) == 1 && c.Try == 1 && rowNumber(c.Prompt)%4 == 0 {
			r.Status = 500
		}
		return r
	}}
	simulate(t, "through passing failures", 40, c, func(r *rig) {
		r.spec.Pack = 10
		r.finish(0)
		r.retryCalls(job.CausePacked)
		r.checkAnswers(r.sim.Answer)
	})
	for name, size := range map[string]job.Pack{"by a smaller size": 5, "without packs": 0} {
		simulate(t, name, 1000, config{Packs: sluicetest.Packs{Attention: 6}}, func(r *rig) {
			r.spec.Fields, r.spec.Pack = moodFields, 20
			_, _ = stop[*job.PackError](r)
			r.spec.Pack = size
			r.finish(0)
			r.checkAnswers(r.moodAnswer)
			equal(r, "calls of a further run", r.finish(0).Run.Sent, 0)
		})
	}
}

func TestOneModelsAnswersNeverPassForAnothers(t *testing.T) {
	simulate(t, "after it was a target", 10, config{}, func(r *rig) {
		_, other := r.provider("other", config{})
		first := r.spec
		r.spec.Targets = []job.Target{other}
		r.finish(0)

		first.Prompt, first.Redo = "New: {{text}}", true
		r.spec = first
		r.spec.Model, r.spec.BaseURL = other.Model, other.BaseURL
		r.finish(0)
		r.spec = first
		equal(r, "calls to the first model", r.finish(0).Run.Sent, 10)
	})
}

func TestOneRowsRejectionDoesNotChangeTheFormForTheOthers(t *testing.T) {
	for _, row := range []string{"row 0", "row 60"} {
		c := config{Script: func(c call) (r reply) {
			if strings.HasSuffix(c.Prompt, row) {
				r = reply{Status: 400, Body: `{"error":{"message":"Invalid JSON schema output for this request"}}`}
			} else if rowNumber(c.Prompt) > 70 && !strings.Contains(c.Body, `"json_schema"`) {
				t.Errorf("%s was asked without the schema", c.Prompt)
			}
			return r
		}}
		simulate(t, row, 100, c, func(r *rig) {
			r.spec.Fields = moodFields
			r.finish(1)
		})
	}
}

// A pathServer answers any JSON call, but with a status of its own for the paths that end in one way.
type pathServer struct {
	suffix string
	status int
}

func (s pathServer) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(100 * time.Millisecond)
	resp := &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(strings.NewReader("{}"))}
	if strings.HasSuffix(req.URL.Path, s.suffix) {
		resp.StatusCode = s.status
	}
	return resp, nil
}

func TestARowsOwnAddressIsNoTestOfTheServer(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError} {
		simulate(t, http.StatusText(status), 30, config{}, func(r *rig) {
			r.hosts["api.test"] = pathServer{"row 20", status}
			r.spec = job.Spec{Input: r.spec.Input, URL: "http://api.test/{{text}}", Store: "memory"}
			r.finish(1)
			within(r, "calls of the retry", r.retryCalls(""), 1, batch.DefaultAttempts)
		})
	}
}

func TestReadyMadeRequestsThatDifferInTheirCapHaveTheirOwnAnswers(t *testing.T) {
	simulate(t, "2 and 500", 0, config{MinOutput: 50, MaxOutput: 60}, func(r *rig) {
		var lines strings.Builder
		for _, outputCap := range []string{"2", "500"} {
			lines.WriteString(`{"custom_id":"` + outputCap + `","url":"/v1/chat/completions","body":{"model":"m",` +
				`"max_tokens":` + outputCap + `,"messages":[{"role":"user","content":"hi"}]}}` + "\n")
		}
		r.write("in.jsonl", lines.String())
		r.spec.Input, r.spec.Prompt, r.texts = r.path("in.jsonl"), "", numbered(2)
		r.finish(0)
		for i, result := range r.results() {
			equal(r, "whether the answer ends at its cap", strings.Contains(result.Output, `"length"`), i == 0)
		}
	})
}

func TestRowsThatHangHoldUpNoOthers(t *testing.T) {
	for name, hangs := range map[string]func(row int) bool{
		"scattered": func(row int) bool { return row%20 == 10 },
		"together":  func(row int) bool { return row >= 20 && row < 70 },
	} {
		c := config{MaxLatency: 60 * time.Millisecond, Script: func(c call) (r reply) {
			if hangs(rowNumber(c.Prompt)) {
				r = reply{Status: 500, Delay: time.Hour}
			}
			return r
		}}
		simulate(t, name, 1000, c, func(r *rig) {
			ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
			defer cancel()
			summary, _ := job.Run(ctx, r.spec, r.options())
			equal(r, "rows answered in a minute", summary.Job.Answered, 950)
		})
	}
}

func TestACallWhoseGatewayLostTheServerCountsAgainstTheBudget(t *testing.T) {
	const reset = "upstream connect error or disconnect/reset before headers. reset reason: connection termination"
	price := sluicetest.Price{Input: 3, Output: 15}
	c := config{Price: price, Script: func(c call) (r reply) {
		if c.Prompt == "row 19" {
			r = reply{Status: 503, Body: reset}
		}
		return r
	}}
	simulate(t, "503", 20, c, func(r *rig) {
		r.prices(price, 10)
		equal(r, "lost calls", r.finish(1).Job.Abandoned, r.sent("row 19"))
	})
}

func TestFindingAFormThatWorksCostsNoRow(t *testing.T) {
	c := config{Script: func(c call) (r reply) {
		if strings.Contains(c.Body, "json_schema") {
			r = reply{Status: 400, Body: `{"error":{"message":"Failed to initialize samplers: std::exception"}}`}
		}
		return r
	}}
	simulate(t, "400", 20, c, func(r *rig) {
		r.spec.Fields = moodFields
		r.finish(0)
	})
}
