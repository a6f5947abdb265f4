package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

// A job is a set of rows, and the provider that answers them.
type job struct {
	name, title  string
	instructions string
	rowWords     int
	// answerWords bounds the length of an answer in free text. It is zero for labels.
	answerWords [2]int

	// rows is about a minute and a half of quota. A client that makes the job's saving would be done with those in an
	// instant, so it gets manyRows.
	rows, manyRows int
	saving         saving

	limit    sluicetest.Limit
	charging sluicetest.Charging
	// defaultCap is the output cap of a call that names none.
	defaultCap int
	// strays is the share of calls that get a 429 for no reason.
	strays float64
	slots  int
	// instant jobs have no latency, so they are bound by the processor.
	instant bool
	// killed jobs are killed when half of their rows have been answered, and started again.
	killed bool
	// trained jobs go to a real server.
	trained bool

	// concurrency and cap are what a user who knows the job would set.
	concurrency, cap int
}

// A saving is a way to get more rows than plain calls do.
type saving int

const (
	noSaving saving = iota
	byPacks
	byCap
)

// tunedPack is the size of a tuned peer's packs, and the most that --pack auto takes.
const tunedPack = 100

const (
	classify = "Classify the sentiment of the product review as positive or negative."
	rule     = " Judge what the buyer says of the product itself, and leave aside the delivery and the price."
)

var jobs = []job{
	{
		name: "labels", title: "Labels, 120 requests a minute", instructions: classify, rowWords: 20,
		rows: 180, manyRows: 10_000, saving: byPacks, limit: aMinute(120, sluice.Requests), concurrency: 32, cap: 32,
	},
	{
		name: "instructions", title: "Long instructions, 300k tokens a minute",
		instructions: classify + strings.Repeat(rule, 55), rowWords: 20,
		rows: 360, manyRows: 10_000, saving: byPacks, limit: aMinute(300_000, sluice.Tokens), concurrency: 32, cap: 32,
	},
	{
		name: "cap", title: "A cap that is charged, 150k tokens a minute",
		instructions: "Summarise the review.", rowWords: 60, answerWords: [2]int{20, 60},
		rows: 200, manyRows: 1500, saving: byCap, limit: aMinute(150_000, sluice.Tokens),
		charging: sluicetest.PromptPlusCap, defaultCap: 1024, concurrency: 32, cap: 80,
	},
	{
		name: "long", title: "Long answers, 120k tokens a minute",
		instructions: "Reply to the review.", rowWords: 400, answerWords: [2]int{200, 480},
		rows: 240, limit: aMinute(120_000, sluice.Tokens), charging: sluicetest.AsGenerated, concurrency: 16, cap: 512,
	},
	{
		name: "strays", title: "Stray 429s, 300 requests a minute", instructions: classify, rowWords: 20,
		rows: 450, manyRows: 20_000, saving: byPacks,
		limit: aMinute(300, sluice.Requests), strays: 0.05, concurrency: 32, cap: 32,
	},
	{
		name: "restart", title: "A kill and a restart, 16 slots", instructions: classify, rowWords: 20,
		rows: 600, manyRows: 6000, saving: byPacks, slots: 16, killed: true, concurrency: 32, cap: 32,
	},
	{
		name: "unlimited", title: "No quota and no latency", instructions: classify, rowWords: 20,
		rows: 1000, manyRows: 10_000, saving: byPacks, instant: true, concurrency: 16, cap: 32,
	},
	{
		name: "trained", title: "A trained model on Ollama", instructions: classify,
		rows: 24, trained: true, concurrency: 4, cap: 64,
	},
}

// aMinute is a token bucket that holds a minute's quota, as most providers have.
func aMinute(n int, unit sluice.Unit) sluicetest.Limit {
	return sluicetest.Limit{N: n, Burst: n, Unit: unit, Per: time.Minute}
}

func (j *job) hasLabels() bool { return j.answerWords[1] == 0 }

// alone reports whether the job's clients need the machine to themselves.
func (j *job) alone() bool { return j.instant || j.trained }

// pace returns the calls a minute that the quota allows a tuned client with packs of the given size, or 0 for no limit.
func (j *job) pace(pack int) int {
	if j.limit.Unit == sluice.Requests {
		return j.limit.N
	}
	row := sluicetest.Tokens(j.text(0))
	switch j.charging {
	case sluicetest.PromptPlusCap:
		row += j.cap
	case sluicetest.AsGenerated:
		row += (j.answerWords[0] + j.answerWords[1]) / 2
	}
	return j.limit.N / (sluicetest.Tokens(j.instructions) + pack*row)
}

// text returns a row. It starts with its number, by which the model knows it in any prompt.
func (j *job) text(row int) string {
	return fmt.Sprintf("Review %d: %s", row, words(rand.New(rand.NewPCG(1, uint64(row))), j.rowWords))
}

// answer returns the one right answer to a row.
func (j *job) answer(row int) string {
	random := rand.New(rand.NewPCG(2, uint64(row)))
	if j.hasLabels() {
		return [...]string{"positive", "negative"}[random.IntN(2)]
	}
	return words(random, j.answerWords[0]+random.IntN(j.answerWords[1]-j.answerWords[0]+1))
}

// Each of these words is one token, for the provider and for real tokenizers.
var vocabulary = strings.Fields(
	"the a it was is and but not very good bad case phone sound works fits broke after week")

func words(random *rand.Rand, n int) string {
	chosen := make([]string, n)
	for i := range chosen {
		chosen[i] = vocabulary[random.IntN(len(vocabulary))]
	}
	return strings.Join(chosen, " ")
}
