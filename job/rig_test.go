package job_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

const (
	apiKey = "sk-test-0123456789abcdef"
	day    = 24 * time.Hour
	// plainerTries is the most calls that it takes to find that a row is refused in every form.
	plainerTries = 4
	// sameAnswerCalls is what a row takes whose invalid answer never changes: one call, and two in other words.
	sameAnswerCalls = 3
)

type (
	config = sluicetest.Config
	call   = sluicetest.Call
	reply  = sluicetest.Reply
)

// A rig is a job in fake time, with simulated providers. Its prompt is each row's text.
type rig struct {
	*testing.T
	dir   string
	spec  job.Spec
	texts []string
	// sim is the first provider, and hosts has them all.
	sim   *sluicetest.Provider
	hosts map[string]http.RoundTripper
}

// simulate runs a subtest in fake time, on a job of numbered rows for a provider that speaks the
// dialect. Answers take about half a second unless the configuration says otherwise.
func simulate(t *testing.T, name string, rows int, c config, test func(*rig)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, dir: t.TempDir(), hosts: map[string]http.RoundTripper{}}
			var target job.Target
			r.sim, target = r.provider("m", c)
			r.spec = job.Spec{
				Input: r.path("in.csv"), Prompt: "{{text}}", Store: "memory",
				Provider: target.Provider, Model: target.Model, BaseURL: target.BaseURL, KeyEnv: target.KeyEnv,
			}
			r.setRows(numbered(rows))
			test(r)
		})
	})
}

// provider adds a simulated provider, and returns the target that names it.
func (r *rig) provider(model string, c config) (*sluicetest.Provider, job.Target) {
	c.Record = true
	if c.MinLatency == 0 {
		c.MinLatency, c.MaxLatency = 300*time.Millisecond, 700*time.Millisecond
	}
	name := c.Dialect.String()
	if c.Dialect == sluicetest.Plain {
		name = "openai"
	}
	sim, host := sluicetest.New(c), model+".test"
	r.hosts[host] = sim
	return sim, job.Target{Provider: name, Model: model, BaseURL: "http://" + host, KeyEnv: "TEST_API_KEY"}
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	host := r.hosts[req.URL.Host]
	if host == nil {
		r.Errorf("a call to %s", req.URL)
		return nil, errors.New("no such host")
	}
	return host.RoundTrip(req)
}

func numbered(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprint("row ", i)
	}
	return texts
}

// rowNumber returns the number of a numbered row, or -1 for any other prompt.
func rowNumber(prompt string) (n int) {
	_, err := fmt.Sscanf(prompt, "row %d", &n)
	if err != nil {
		return -1
	}
	return n
}

func words(n int) string { return strings.TrimSpace(strings.Repeat("word ", n)) }

func bucket(n int, unit sluice.Unit, per time.Duration) sluicetest.Limit {
	return sluicetest.Limit{N: n, Unit: unit, Per: per, Burst: n}
}

// prices gives the job the simulator's prices, and a budget unless it is 0.
func (r *rig) prices(p sluicetest.Price, budget float64) {
	r.spec.PriceIn, r.spec.PriceOut, r.spec.PriceCached = &p.Input, &p.Output, new(cmp.Or(p.Cached, p.Input))
	r.spec.Budget.Amount = budget
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, content string) {
	r.Helper()
	r.check(os.WriteFile(r.path(name), []byte(content), 0o600))
}

func (r *rig) setRows(texts []string) {
	r.texts = texts
	r.write("in.csv", "text\n"+strings.Join(texts, "\n")+"\n")
}

// writeOnce makes the job write its results at its end. Keeping a table up to date
// through hours of fake time would take most of a test's real time.
func (r *rig) writeOnce() { r.spec.Out = r.path("out.jsonl") }

func (r *rig) options() job.Options {
	return job.Options{
		Base: r, Logger: slog.New(slog.NewTextHandler(r.Output(), nil)),
		Getenv: func(name string) string {
			if strings.HasSuffix(name, "_API_KEY") {
				return apiKey
			}
			return ""
		},
	}
}

// run runs the job, which must get as far as its calls.
func (r *rig) run() (*job.Summary, error) {
	r.Helper()
	summary, err := job.Run(r.Context(), r.spec, r.options())
	if summary == nil {
		r.Fatalf("the job did not start: %v", err)
	}
	return summary, err
}

// finish runs the job to its end, with so many failed rows and all others answered.
func (r *rig) finish(failed int) *job.Summary {
	r.Helper()
	summary, err := r.run()
	if err != nil || summary.Job.Failed != failed || summary.Job.Answered != len(r.texts)-failed {
		r.Fatalf("want %d failed rows, got %+v with causes %v and the error %v; the provider counted %+v",
			failed, summary.Job.Counts, summary.Job.Causes, err, r.sim.Stats())
	}
	return summary
}

// stop runs a job that must stop with rows pending, for an error of the type E.
func stop[E error](r *rig) (*job.Summary, E) {
	r.Helper()
	summary, err := r.run()
	cause, ok := errors.AsType[E](err)
	if stopped, _ := errors.AsType[*job.Error](err); !ok || stopped == nil || stopped.Kind != job.Stopped {
		r.Fatalf("want a stop for a %T, got %v with %+v", cause, err, summary.Job.Counts)
	}
	return summary, cause
}

func (r *rig) results() (results []job.Result) {
	r.Helper()
	j, err := job.Open(cmp.Or(r.spec.Out, r.path("in.db")))
	r.check(err)
	defer j.Close()
	for result, err := range j.Results() {
		r.check(err)
		results = append(results, result)
	}
	return results
}

// checkAnswers checks that each row that is answered has the answer that its text should get.
func (r *rig) checkAnswers(answer func(text string) string) {
	r.Helper()
	results := r.results()
	equal(r, "results", len(results), len(r.texts))
	for i, result := range results {
		if want := answer(r.texts[i]); result.State == batch.Answered && result.Output != want {
			r.Fatalf("%q has the answer %q, want %q", r.texts[i], result.Output, want)
		}
	}
}

// sent returns how many admitted calls had just this prompt.
func (r *rig) sent(prompt string) (n int) {
	for _, arrival := range r.sim.Arrivals() {
		if arrival.Admitted && arrival.Prompt == prompt {
			n++
		}
	}
	return n
}

// killAt runs the job and kills it at its nth request, before the provider sees
// that request or else just before its reply is seen. It reports whether the job
// lived so long.
//
// A goroutine cannot be killed. So the job is cut off from the providers, its files
// are copied once it has come to rest, and the copy is put back when it has ended.
func (r *rig) killAt(n int, seen bool) bool {
	r.Helper()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	cut := &cutOff{base: r, at: int64(n), seen: seen, hit: make(chan struct{}), over: ctx.Done()}
	options, ended := r.options(), make(chan struct{})
	options.Base = cut
	go func() {
		defer close(ended)
		_, _ = job.Run(ctx, r.spec, options) // Nobody hears from a process that is killed.
	}()
	select {
	case <-ended:
		return false
	case <-cut.hit:
	}
	synctest.Wait()
	files := map[string][]byte{}
	for _, name := range []string{"in.db", "in.db-wal"} {
		files[name], _ = os.ReadFile(r.path(name)) // SQLite takes an empty log for none.
	}
	cancel()
	<-ended
	for name, content := range files {
		r.write(name, string(content))
	}
	_ = os.Remove(r.path("in.db-shm")) // SQLite builds it again.
	return true
}

// A cutOff passes requests on until one of them, and nothing either way after that.
type cutOff struct {
	base  http.RoundTripper
	at    int64
	seen  bool
	calls atomic.Int64
	hit   chan struct{}
	over  <-chan struct{}
}

func (c *cutOff) isHit() bool {
	select {
	case <-c.hit:
		return true
	default:
		return false
	}
}

func (c *cutOff) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	last := c.calls.Add(1) == c.at
	if !c.isHit() && (!last || c.seen) {
		resp, err = c.base.RoundTrip(req)
	}
	if last {
		close(c.hit)
	}
	if !c.isHit() {
		return resp, err
	}
	if resp != nil {
		resp.Body.Close()
	}
	<-c.over
	return nil, context.Canceled
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// within checks a figure against its bounds, and logs it so that its margin can be seen.
func within[T cmp.Ordered](t testing.TB, what string, got, least, most T) {
	t.Helper()
	t.Logf("%s: %v", what, got)
	if got < least || got > most {
		t.Errorf("%s: got %v, want from %v to %v", what, got, least, most)
	}
}
