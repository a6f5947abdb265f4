package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/ask"
	"github.com/sluice/sluice/internal/results"
	"github.com/sluice/sluice/internal/table"
	"github.com/sluice/sluice/sluicehttp"
)

// A sender makes the calls of a job whose rows are loaded, and says how it went.
type sender struct {
	*jobFlags
	job     *batch.Job
	asker   *ask.Asker
	dest    *destination
	signals *jobSignals
	options batch.Options
}

func (s *sender) send() error {
	before, err := s.job.Status()
	if err != nil {
		return err
	}
	var base http.RoundTripper = sluicehttp.NewBase()
	if s.provider == demoName {
		notef("the demo provider is simulated: its answers are synthetic, and nothing leaves this machine")
		base, s.quota.store = newDemo(min(before.Pending, cmp.Or(s.options.Sample, before.Pending))), memoryStore
	}
	transport, closeTransport, err := s.quota.transport()
	if err != nil {
		return err
	}
	seen := newObserver(transport)
	transport.Base, transport.Observe = ask.Watch(base), seen.observe
	transport.MaxAttempts, transport.Timeout, transport.Priority = 1, s.timeout, s.priority
	if before.Answered > 0 && before.Pending > 0 {
		notef("continuing: %s of %s already answered", number(before.Answered), count(before.Rows, "row"))
	}

	s.signals.sending.Store(true)
	s.options.Drain = s.signals.drain
	start := time.Now()
	finish := s.dest.follow(s.signals.ctx, s.quota.maxWait)
	stopDisplay := showProgress(s.job, seen, before.Counts)
	progress, runErr := s.job.Run(s.signals.ctx, s.asker.Func(transport), s.options)
	took, quota := time.Since(start), seen.quota()
	stopDisplay()

	closed := make(chan error)
	go func() { closed <- closeTransport() }()
	writeErr := finish()
	if err := <-closed; err != nil {
		notef("closing the store: %v", err)
	}
	after, err := s.job.Status()
	if err != nil {
		return cmp.Or(runErr, err)
	}
	sum := summary{job: after, run: progress.Tally, took: took, quota: quota, seen: seen, price: s.price}
	if writeErr == nil {
		sum.dest = s.dest.String()
	}
	if s.prompt != "" {
		sum.maxTokens = s.maxTokens
	}
	sum.print(stderr)
	return s.conclude(after, runErr, writeErr)
}

// conclude gives the exit status, and says what to do next.
func (s *sender) conclude(status batch.Status, runErr, writeErr error) error {
	if errors.Is(runErr, batch.ErrDrained) && status.Pending == 0 && !s.options.OnlyRetry {
		runErr = nil // the last calls were already in flight
	}
	if runErr == nil && errors.Is(writeErr, context.Canceled) {
		runErr = writeErr
	}
	if runErr != nil {
		if writeErr != nil && !errors.Is(writeErr, context.Canceled) {
			notef("%v", writeErr)
		}
		return s.explain(runErr)
	}
	if errors.Is(writeErr, table.ErrLimit) {
		return withHint(writeErr, "the answers are safe; 'sluice export %s --out FILE.csv' writes them all", s.dest.job())
	}
	if writeErr != nil {
		err := withHint(writeErr, "the answers are safe in %s; run the same command again, or use 'sluice export'", s.dest.journal)
		if errors.Is(err, results.ErrUnreachable) {
			return &exitError{exitStopped, err}
		}
		return err
	}
	if status.Pending > 0 && s.options.Sample > 0 {
		notef("the sample is done; without --sample the same command does the other %s", count(status.Pending, "row"))
	}
	if status.Failed > 0 {
		d, again := s.description("", s.asker), s.dest.job()
		for _, name := range d.withheld() {
			again += " --" + name + " ..."
		}
		return withHint(&exitError{exitFailedRows, fmt.Errorf("%s failed", count(status.Failed, "row"))},
			"'sluice failed %s' shows why, and 'sluice retry %s' tries again", s.dest.job(), again)
	}
	return nil
}

// explain says why a run stopped early.
func (s *sender) explain(err error) error {
	stopped := func(err error, remedy string) error {
		return withHint(&exitError{exitStopped, err}, "%s; the same command continues", remedy)
	}
	if errors.Is(err, batch.ErrDrained) || errors.Is(err, context.Canceled) {
		return &exitError{exitInterrupted, errors.New("interrupted; the same command continues")}
	}
	if e, is := errors.AsType[*batch.BudgetError](err); is {
		return stopped(fmt.Errorf("stopped, because the next call could exceed the budget of %v: %s is spent, and the call could cost %s",
			s.budget, money(e.Spent), money(e.Next)), "raise --budget, or lower --max-tokens")
	}
	if e, is := errors.AsType[*batch.SaveError](err); is {
		return withHint(fmt.Errorf("cannot save to %s (%s lost): %w", s.dest.journal, count(e.Lost, "answer"), e.Err),
			"if the disk is full, make room; the same command continues")
	}
	if e, is := errors.AsType[*batch.TrialError](err); is {
		reason := fmt.Sprintf("the first %d rows all failed in the same way", e.Rows)
		if e.Failure.Doubtful {
			reason = count(e.Rows, "row") + " failed and no later call was answered"
		}
		remedy := s.remedy(e.Failure.Cause, e.Failure.Message)
		if !s.options.OnlyRetry {
			remedy += ", or add --keep-going if only these rows are at fault"
		}
		return stopped(fmt.Errorf("stopped, because %s: %w", reason, e.Failure), remedy)
	}
	if e, is := errors.AsType[*ask.AccountError](err); is {
		return stopped(e, s.remedy(e.Cause, e.Message))
	}
	if _, is := errors.AsType[*ask.WaitError](err); is {
		return stopped(err, fmt.Sprintf("try later, or wait longer than --max-wait %v", s.quota.maxWait))
	}
	if _, is := errors.AsType[*sluicehttp.UnreachableError](err); is {
		return stopped(err, s.remedy("wrong-path", "")+" and the network")
	}
	return err
}

// remedy names the flag to change for a cause that holds for every row.
func (s *sender) remedy(cause, message string) string {
	address, structure := "--base-url", "--field"
	if s.schema != "" {
		structure = "--schema"
	}
	if s.url != "" {
		address = "--url"
	}
	switch cause {
	case "bad-key", "forbidden":
		return "check " + s.asker.KeySource() + " and what it is allowed to do"
	case "no-credit", "spend-cap", "no-quota":
		return "check the account's credit and spending limit"
	case "wrong-path", "bad-reply", "empty-reply", "server-error", ask.CauseConnection:
		return "check " + address
	case ask.CauseTimeout:
		return "try later if the provider is down, raise --timeout if it is slow"
	}
	switch {
	case s.url != "":
		return "check --url, --body and --extract"
	case cause == "unknown-model" && s.prompt != "":
		return "check --model"
	case cause == ask.CauseCutOff:
		return "raise --max-tokens"
	case cause == "too-long", cause == ask.CauseTooLarge:
		return "lower --max-tokens or shorten --prompt"
	case s.prompt == "":
		return "check the requests in the input"
	case cause == ask.CauseRefused, cause == "filtered":
		return "reword --prompt"
	case cause == ask.CauseInvalid, cause == "invalid-output":
		return "check that --model supports " + structure + ", and that --prompt asks for it"
	}
	// A provider that rejects a request names the field.
	for _, clue := range [][2]string{
		{"temperature", "--temperature"}, {"schema", structure}, {"response_format", structure},
		{"max_", "--max-tokens"}, {"maxoutput", "--max-tokens"}, {"system", "--system"},
	} {
		if strings.Contains(strings.ToLower(message), clue[0]) {
			return "change " + clue[1]
		}
	}
	return "check --model and --param"
}
