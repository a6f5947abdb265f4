package buy

import (
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/job/internal/problem"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// AutoPack is the [Config.Pack] that lets the executor choose.
const AutoPack = -1

// Config says what to buy, and where.
type Config struct {
	Task    *task.Task
	Secrets *task.Secrets
	Targets []Target
	// MaxTokens is the cap for one row's answer. Zero lets the executor choose.
	MaxTokens int
	// Pack is the number of rows in a call, or [AutoPack]. Zero is 1.
	Pack int
	// IgnoreCheck keeps packs of a given size going although they change answers.
	IgnoreCheck bool
	Structured  codec.Structured
	Attempts    int
	Priority    int
	Timeout     time.Duration
	// WantsVariety says that equal rows are asked apart, for answers that may differ.
	WantsVariety bool
	// Details keeps the reasoning and the logprobs of each answer.
	Details bool
	// Budgeted says that every request needs a cap, so that its cost is bounded.
	Budgeted bool

	// CheckVector returns an error for a vector that the results could not hold.
	CheckVector func(vector string) error

	// Job is loaded. Sample, if positive, is how many of its rows are bought.
	Job    *engine.Job
	Sample int
	Logger *slog.Logger

	// jobID keeps the idempotency keys of two jobs apart. [New] sets it.
	jobID string
}

// Validate checks that every target can be asked what the task asks. It needs no Job.
func (c *Config) Validate() error {
	for i := range c.Targets {
		if _, err := c.newCodecs(&c.Targets[i], codec.Form{Structured: c.Structured}); err != nil {
			return problem.AsInvalid(err)
		}
	}
	if c.packs() && !c.Task.Answers.HasClosedValues() {
		c.Logger.Warn("packed answers cannot be checked against single ones, as no field has a fixed set of values")
	}
	return nil
}

// groups reports whether a call may have several items.
func (c *Config) groups() bool { return c.packs() || c.Task.Kind == task.Embedding }

func (c *Config) packs() bool { return c.Pack > 1 || c.Pack == AutoPack }

// Before any answer is known, its length in tokens is guessed from its fields.
const (
	closedFieldTokens = 10  // This is for a field with a fixed set of values.
	textTokens        = 100 // This is for any other field, or an answer that has none.
)

// assumedOutput guesses the tokens in one row's answer.
func (c *Config) assumedOutput() int {
	tokens := 0
	for _, f := range c.Task.Answers.Fields() {
		if f.Closed {
			tokens += closedFieldTokens
		} else {
			tokens += textTokens
		}
	}
	if tokens == 0 {
		return textTokens
	}
	return tokens
}

// closedOutput is assumedOutput if all fields have a fixed set of values, and otherwise 0.
func (c *Config) closedOutput() int {
	fields := c.Task.Answers.Fields()
	if len(fields) == 0 || slices.ContainsFunc(fields, func(f schema.Field) bool { return !f.Closed }) {
		return 0
	}
	return c.assumedOutput()
}
