//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

// A packRecorder passes calls on to a server, and keeps the answers that rows get
// in packs. A job's results cannot tell those, as a checked row keeps its lone answer.
type packRecorder struct {
	server string

	mu     sync.Mutex
	labels sentiments
	// sent counts the packs of each size, and whole those whose reply has each id exactly once. A job splits
	// the others.
	sent, whole map[int]int
}

func (p *packRecorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request, reply bytes.Buffer
	resp, err := http.Post(p.server+r.URL.Path, "application/json", io.TeeReader(r.Body, &request))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer resp.Body.Close()
	w.Header().Set("Content-Type", resp.Header.Get("Content-Type"))
	w.WriteHeader(resp.StatusCode)
	_, err = io.Copy(w, io.TeeReader(resp.Body, &reply))
	if err == nil {
		p.record(gjson.Get(request.String(), `messages.#(role=="user").content`).Str,
			gjson.Get(reply.String(), "choices.0.message.content").Str)
	}
}

func (p *packRecorder) record(question, answer string) {
	if !strings.HasPrefix(question, `{"id":`) {
		return // The row was asked alone.
	}
	texts := map[string]string{}
	for line := range strings.Lines(question) {
		texts[gjson.Get(line, "id").Str] = gjson.Get(line, "text").Str
	}
	rows := gjson.Get(answer, "rows").Array()
	labels := sentiments{}
	for _, row := range rows {
		if text, ok := texts[row.Get("id").Str]; ok {
			labels[text] = row.Get("answer.sentiment").Str
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent[len(texts)]++
	if gjson.Valid(answer) && len(rows) == len(texts) && len(labels) == len(texts) {
		p.whole[len(texts)]++
		maps.Copy(p.labels, labels)
	}
}

// rowsOf returns the other set's labels for these texts.
func (s sentiments) rowsOf(other sentiments) sentiments {
	rows := sentiments{}
	for text := range s {
		rows[text] = other[text]
	}
	return rows
}

// inPacks labels the reviews in packs, and returns the spot check's verdict. A job
// that the check stops is then made to go on, so that every row gets an answer.
func (r trainedRig) inPacks(size int) (packs *packRecorder, verdict string) {
	const exitStopped = 4
	packs = &packRecorder{server: r.url, labels: sentiments{}, sent: map[int]int{}, whole: map[int]int{}}
	proxy := httptest.NewServer(packs)
	defer proxy.Close()
	r.url = proxy.URL
	out := filepath.Join(r.b.TempDir(), "labelled.jsonl")
	job := r.job(r.texts, out, "--pack", fmt.Sprint(size), "--json")
	summary, _ := r.execute(job, 0, exitStopped)
	outcome := "lets the job finish"
	if !job.ProcessState.Success() {
		outcome = "stops the job"
		r.execute(r.job(r.texts, out, "--pack", fmt.Sprint(size), "--keep-going"), 0)
	}
	check := gjson.Get(summary, "pack")
	return packs, fmt.Sprintf("%s after %d checks, and estimates %.1f%% (%.1f%% to %.1f%%)", outcome,
		check.Get("checked").Int(), 100*check.Get("changed").Num, 100*check.Get("low").Num, 100*check.Get("high").Num)
}

// BenchmarkTrainedPacks asks every row alone and in packs, and sets what packing
// really changes beside what the spot check makes of it. It has no target.
func BenchmarkTrainedPacks(b *testing.B) {
	r := newTrainedRig(b)
	alone, _ := r.withSluice(r.texts)
	for _, size := range []int{2, 5, 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r := r
			r.b = b
			for b.Loop() {
				packs, verdict := r.inPacks(size)
				b.Logf("packs of each size: %v were sent, and %v came back whole, with %d of %d rows",
					packs.sent, packs.whole, len(packs.labels), len(r.texts))
				b.Log("the spot check", verdict)
				b.ReportMetric(packs.labels.rowsOf(alone).agreement(r.truth), "%-right-alone")
				b.ReportMetric(packs.labels.agreement(r.truth), "%-right-packed")
				b.ReportMetric(100-packs.labels.agreement(alone), "%-changed")
			}
		})
	}
}
