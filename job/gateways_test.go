package job_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

func TestTheBudgetHoldsWhenAGatewaysPageHidesBilledReplies(t *testing.T) {
	// Only output is priced and every answer fills its cap, so the budget has no slack.
	c := config{MinOutput: 99, Price: sluicetest.Price{Output: 50}}
	for _, status := range []int{500, 503, 499} {
		for _, oneIn := range []int{2, 3} {
			simulate(t, fmt.Sprint(status, " on one call in ", oneIn), 1000, c, func(r *rig) {
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(1, 2))
				r.tamper(func(req *http.Request) (*http.Response, error) {
					resp, err := r.sim.RoundTrip(req)
					mu.Lock()
					hidden := random.IntN(oneIn) == 0
					mu.Unlock()
					if err != nil || !hidden {
						return resp, err
					}
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
					return respond(status, "<html><body><h1>Something went wrong</h1></body></html>")
				})
				r.prices(c.Price, 1)
				r.spec.MaxTokens = 100
				summary, _ := stop[*batch.BudgetError](r)
				within(r, "billed", r.sim.Spent(), 0.8, 1+rounding)
				within(r, "on record", summary.Spent, 0.8, 1+rounding)
			})
		}
	}
}

func TestAKillOfAPackedJobTakesLittleOfItsBudget(t *testing.T) {
	c := config{Price: sluicetest.Price{Input: 3, Output: 15}}
	simulate(t, "after the first answers", 4000, c, func(r *rig) {
		r.prices(c.Price, 5)
		r.spec.Fields, r.spec.Pack = []string{"mood:good|bad|mixed"}, 20
		equal(r, "killed", r.killAt(120, true), true)
		within(r, "on record and not billed", r.status().Spent-r.sim.Spent(), 0, 1.5)
		r.finish(0)
	})
}

// useURL makes the job one of calls to an API that is no model's.
func (r *rig) useURL(reply func(key string) (*http.Response, error)) {
	r.spec = job.Spec{Input: r.spec.Input, Store: "memory", URL: "http://m.test/orders", Body: `{"q":"{{text}}"}`}
	var mu sync.Mutex
	r.tamper(func(req *http.Request) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		for name, values := range req.Header {
			if strings.EqualFold(name, "Idempotency-Key") {
				return reply(values[0])
			}
		}
		return respond(http.StatusOK, "")
	})
}

func TestARetryIsNotServedTheErrorThatWasStoredForItsKey(t *testing.T) {
	simulate(t, "a server that stores replies", 1, config{}, func(r *rig) {
		calls := map[string]int{}
		r.useURL(func(key string) (*http.Response, error) {
			if calls[key]++; len(calls) < 3 {
				return respond(http.StatusInternalServerError, `{"error":"stored"}`)
			}
			return respond(http.StatusOK, `{"ok":true}`)
		})
		r.finish(1)
		equal(r, "keys of the first attempts", len(calls), 1)
		r.retryCalls("")
		equal(r, "keys after a retry", len(calls), 2)
		equal(r, "calls of another retry", r.retryCalls(""), 1)
		r.finish(0)
	})
}

func TestAConflictUnderAnIdempotencyKeyIsABoundedWait(t *testing.T) {
	for busy, failed := range map[time.Duration]int{time.Minute: 0, day: 1} {
		simulate(t, fmt.Sprint("busy for ", busy), 1, config{}, func(r *rig) {
			done := time.Now().Add(busy)
			r.useURL(func(string) (*http.Response, error) {
				if time.Now().Before(done) {
					return respond(http.StatusConflict, `{"error":"in progress"}`)
				}
				return respond(http.StatusOK, `{"ok":true}`)
			})
			within(r, "time", r.finish(failed).Took, time.Minute, 3*time.Minute)
		})
	}
}

func TestAVectorThatIsTooLongForAWorkbookIsFoundOutAtOnce(t *testing.T) {
	simulate(t, "3,072 dimensions", 3000, config{Dialect: sluicetest.OpenAI}, func(r *rig) {
		r.spec.Prompt, r.spec.Embed, r.spec.Out = "", "{{text}}", r.path("out.xlsx")
		r.spec.Params = []string{"dimensions=3072"}
		summary, err := stop[*job.Error](r)
		r.checkSays(err.Error(), "3072 dimensions does not fit")
		// The first answer lets calls go that wait at the limiter, which may leave before its vector has been read.
		const sent, waiting, textsInACall = 4, 8, 64
		within(r, "rows bought", summary.Job.Answered, 1, (sent+waiting)*textsInACall)
		summary, _ = stop[*job.Error](r)
		equal(r, "calls of the same command", summary.Run.Sent, 0)
	})
}
