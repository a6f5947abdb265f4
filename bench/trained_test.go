//go:build linux

package bench

import (
	"bytes"
	"encoding/csv"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

var (
	trainedReviews = flag.String("trained.reviews", "",
		"a file of the Sentiment Labelled Sentences: on each line a review, a tab, and 0 or 1")
	trainedRows  = flag.Int("trained.rows", 500, "how many of its distinct reviews to label")
	trainedCalls = flag.Int("trained.concurrency", 0, "the script's calls in flight; 0 finds the best")
	trainedTask  = flag.String("trained.system", "", "a system prompt for Sluice, such as the script's")
	trainedModel = flag.String("trained.model", "HuggingFaceTB/SmolLM2-360M-Instruct",
		"a chat model on Hugging Face that uses ChatML")
)

// sentiments maps the text of each review to its label.
type sentiments map[string]string

// agreement returns the percentage of these labels that the other set shares.
func (s sentiments) agreement(other sentiments) float64 {
	same := 0
	for text, label := range s {
		if other[text] == label {
			same++
		}
	}
	return 100 * float64(same) / float64(len(s))
}

// A trainedRig is the sluice command, a trained model and labelled reviews.
type trainedRig struct {
	b   *testing.B
	dir string
	// url is the root of the server that the reviews are sent to.
	url   string
	texts []string
	truth sentiments
}

func newTrainedRig(b *testing.B) trainedRig {
	if *trainedReviews == "" {
		b.Skip("give -trained.reviews the path of amazon_cells_labelled.txt, from the Sentiment Labelled Sentences")
	}
	r := trainedRig{b: b, dir: b.TempDir(), truth: sentiments{}}
	content, err := os.ReadFile(*trainedReviews)
	r.check(err)
	for line := range strings.Lines(string(content)) {
		text, digit, _ := strings.Cut(strings.TrimSpace(line), "\t")
		label, ok := map[string]string{"0": "negative", "1": "positive"}[digit]
		if !ok {
			b.Fatalf("%q does not end with a tab and 0 or 1", line)
		}
		// Sluice would buy a repeated review once, which the script does not.
		if r.truth[text] == "" && len(r.texts) < *trainedRows {
			r.texts = append(r.texts, text)
			r.truth[text] = label
		}
	}
	r.execute(exec.Command("go", "build", "-C", "..", "-o", r.dir, "./cmd/sluice"), 0)
	r.url = testserver.StartOllama(b, *trainedModel).URL
	return r
}

func (r trainedRig) check(err error) {
	r.b.Helper()
	if err != nil {
		r.b.Fatal(err)
	}
}

// execute runs a program that must exit with one of the statuses.
func (r trainedRig) execute(cmd *exec.Cmd, statuses ...int) (stdout string, seconds float64) {
	r.b.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start := time.Now()
	out, err := cmd.Output()
	if !slices.Contains(statuses, cmd.ProcessState.ExitCode()) {
		r.b.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out), time.Since(start).Seconds()
}

// input writes the texts to a CSV file, and returns its path.
func (r trainedRig) input(texts []string) string {
	records := [][]string{{"text"}}
	for _, text := range texts {
		records = append(records, []string{text})
	}
	var content bytes.Buffer
	r.check(csv.NewWriter(&content).WriteAll(records))
	path := filepath.Join(r.dir, "reviews.csv")
	r.check(os.WriteFile(path, content.Bytes(), 0o600))
	return path
}

// job returns the command that labels texts into a file. It knows only what runs into that file have learned.
func (r trainedRig) job(texts []string, out string, more ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(r.dir, "sluice"), "run", r.input(texts), "--out", out,
		"--provider", "ollama", "--base-url", r.url+"/v1", "--model", testserver.OllamaModel,
		"--system", *trainedTask, "--prompt", "Review: {{text}}", "--field", "sentiment:positive|negative")
	cmd.Args = append(cmd.Args, more...)
	cmd.Dir = r.dir
	cmd.Env = []string{"HOME=" + filepath.Dir(out)}
	return cmd
}

// withSluice labels texts with default flags.
func (r trainedRig) withSluice(texts []string) (labels sentiments, seconds float64) {
	out := filepath.Join(r.b.TempDir(), "labelled.jsonl")
	_, seconds = r.execute(r.job(texts, out), 0)
	content, err := os.ReadFile(out)
	r.check(err)
	labels = sentiments{}
	for line := range strings.Lines(string(content)) {
		labels[gjson.Get(line, "text").Str] = gjson.Get(line, "sentiment").Str
	}
	return labels, seconds
}

// withScript labels texts with trained.py.
func (r trainedRig) withScript(texts []string, concurrency int) (labels sentiments, seconds float64) {
	python := testserver.Python(r.b, "openai")
	stdout, _ := r.execute(exec.Command(python, "trained.py", r.input(texts),
		"--base-url", r.url+"/v1", "--model", testserver.OllamaModel, "--concurrency", fmt.Sprint(concurrency)), 0)
	labels = sentiments{}
	for i, label := range gjson.Get(stdout, "labels").Array() {
		labels[texts[i]] = label.Str
	}
	return labels, gjson.Get(stdout, "seconds").Num
}

// bestConcurrency returns the number of calls in flight at which the script labels a sample soonest.
func (r trainedRig) bestConcurrency() (best int) {
	const sampleRows = 24
	sample := r.texts[:min(sampleRows, len(r.texts))]
	least := math.Inf(1)
	for _, concurrency := range []int{1, 2, 4, 16} {
		_, seconds := r.withScript(sample, concurrency)
		r.b.Logf("the script takes %.1f s for %d rows, %d at once", seconds, len(sample), concurrency)
		if seconds < least {
			best, least = concurrency, seconds
		}
	}
	return best
}

// A labeller is one side of the comparison, with what it has done so far.
type labeller struct {
	label   func(texts []string) (sentiments, float64)
	labels  sentiments
	seconds float64
}

// BenchmarkTrainedLabels compares default flags with a careful script, in accuracy and in time.
func BenchmarkTrainedLabels(b *testing.B) {
	// The two take turns with so many rows, so that a machine whose speed drifts treats them alike.
	const turnRows = 50
	r := newTrainedRig(b)
	r.withScript([]string{"Good."}, 1) // The first call loads the model.
	concurrency := *trainedCalls
	if concurrency == 0 {
		concurrency = r.bestConcurrency()
	}
	withScript := func(texts []string) (sentiments, float64) { return r.withScript(texts, concurrency) }
	for b.Loop() {
		theirs := &labeller{label: withScript, labels: sentiments{}}
		ours := &labeller{label: r.withSluice, labels: sentiments{}}
		order := []*labeller{theirs, ours}
		for texts := range slices.Chunk(r.texts, turnRows) {
			for _, side := range order {
				labels, seconds := side.label(texts)
				maps.Copy(side.labels, labels)
				side.seconds += seconds
			}
			slices.Reverse(order)
		}
		theirAccuracy := r.truth.agreement(theirs.labels)
		ourAccuracy := r.truth.agreement(ours.labels)
		b.Logf("%d rows: the script, %d at once, gets %.1f%% right in %.1f s, and Sluice %.1f%% in %.1f s",
			len(r.texts), concurrency, theirAccuracy, theirs.seconds, ourAccuracy, ours.seconds)
		b.Logf("they agree on %.1f%%", ours.labels.agreement(theirs.labels))
		reportAtMost(b, theirAccuracy-ourAccuracy, 1, "points-lost")
		reportAtMost(b, ours.seconds/theirs.seconds, 1.1, "x-time-of-script")
	}
}
