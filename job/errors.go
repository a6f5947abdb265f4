package job

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/task"
)

// A Kind says where an [Error] leaves the job.
type Kind uint8

// The kinds of error.
const (
	// Unexpected is a fault of the machine, such as a full disk.
	Unexpected Kind = iota
	// Invalid is a fault in the Spec or the input. Nothing was sent.
	Invalid
	// Stopped leaves rows pending. The same Spec continues the job.
	Stopped
	// Interrupted is like Stopped, at the caller's wish.
	Interrupted
)

// An Error says what went wrong, and what to do about it.
type Error struct {
	Kind   Kind
	Err    error
	Remedy string
	// InFile is set for a fault in a job file.
	InFile bool
}

func (e *Error) Error() string {
	if e.Remedy == "" {
		return e.Err.Error()
	}
	return e.Err.Error() + "; " + e.Remedy
}

func (e *Error) Unwrap() error { return e.Err }

// These are among the errors that an [Error] of the kind [Stopped] wraps.
type (
	// An AccountError reports that no call to its Target can work, for a Cause such as "bad-key" or "no-credit".
	AccountError = buy.AccountError
	// A WaitError reports a pause or an outage that is longer than Spec.MaxWait.
	WaitError = buy.WaitError
	// A PackError reports that packs of its Size clearly change answers.
	PackError = buy.PackError
)

// invalid marks err, if it is not nil, as a fault in the Spec or the input.
func invalid(err error) error {
	if err == nil || errors.As(err, new(*Error)) {
		return err
	}
	return &Error{Kind: Invalid, Err: err}
}

func invalidf(format string, args ...any) error {
	return &Error{Kind: Invalid, Err: fmt.Errorf(format, args...)}
}

// withRemedy adds to err what to do about it.
func withRemedy(err error, format string, args ...any) error {
	e := Error{Err: err}
	if known, is := errors.AsType[*Error](err); is {
		e = *known
	}
	e.Remedy = fmt.Sprintf(format, args...)
	return &e
}

// A restated error says in the job's terms what it wraps.
type restated struct {
	text string
	err  error
}

func (e *restated) Error() string { return e.text }

func (e *restated) Unwrap() error { return e.err }

// explain says why a run ended early.
func (r *runner) explain(err error) error {
	stopped := func(remedy, format string, args ...any) error {
		return &Error{Kind: Stopped, Err: &restated{fmt.Sprintf(format, args...), err}, Remedy: remedy}
	}
	if errors.Is(err, batch.ErrDrained) || errors.Is(err, context.Canceled) {
		return &Error{Kind: Interrupted, Err: &restated{"interrupted", err}}
	}
	if e, is := errors.AsType[*batch.BudgetError](err); is {
		return stopped("raise `budget`, or lower `max-tokens`",
			"stopped, because the next purchase could exceed the budget of %v: %s is spent, and it could cost %s",
			r.spec.Budget.Amount, Money(e.Spent), Money(e.Next))
	}
	if e, is := errors.AsType[*batch.SaveError](err); is {
		text := fmt.Sprintf("cannot save to %s, and the answers of %d calls are lost: %v", r.dest.journal, e.Lost, e.Err)
		_, remedy := describeFault(e.Err)
		return withRemedy(&restated{text, err}, "%s; the job then continues", remedy)
	}
	if e, is := errors.AsType[*batch.CanaryError](err); is {
		remedy := r.remedy(e.Failure.Cause, e.Failure.Message, 0) + ", or set `keep-going` if only these rows are at fault"
		return stopped(remedy, "stopped, because the first %d rows all failed: %v", e.Rows, e.Failure)
	}
	if e, is := errors.AsType[*AccountError](err); is {
		return stopped(r.remedy(e.Cause, e.Message, r.targetIndex(e.Target)), "%v", e)
	}
	if e, is := errors.AsType[*WaitError](err); is {
		remedy := fmt.Sprintf("try later, or wait longer than `max-wait` %v", r.spec.MaxWait)
		if e.Learned {
			remedy += "; if the provider's limits have changed, 'sluice quota --reset' forgets what was learned"
		}
		return stopped(remedy, "%v", err)
	}
	if _, is := errors.AsType[*PackError](err); is {
		return stopped("a smaller `pack`, auto or none asks those rows again; `keep-going` accepts the difference",
			"stopped, because %v", err)
	}
	if errors.Is(err, sluice.ErrNewerStore) {
		return stopped("or share no quota, with `store` memory", "%v", err)
	}
	if _, is := errors.AsType[*send.UnreachableError](err); is {
		return stopped(r.remedy(provider.CauseWrongPath, "", 0)+" and the network", "%v", err)
	}
	return err
}

// remedy names the setting to change for a cause that holds for every row at a target.
func (r *runner) remedy(cause, message string, target int) string {
	kind, address, structure := r.task.Kind, "`base-url`", "`field`"
	if r.spec.Schema != "" {
		structure = "`schema`"
	}
	if kind == task.Custom {
		address = "`url`"
	}
	switch cause {
	case provider.CauseBadKey, provider.CauseForbidden:
		return "check " + r.targets[target].keySource + " and what it is allowed to do"
	case provider.CauseNoCredit, provider.CauseSpendCap, provider.CauseNoQuota:
		return "check the account's credit and spending limit"
	case provider.CauseWrongPath, provider.CauseBadReply, provider.CauseEmptyReply, provider.CauseConnection:
		return "check " + address
	case provider.CauseServerError:
		return "try later, or look at the server's log or status page"
	case provider.CauseTimeout:
		return "try later if the provider is down, raise `timeout` if it is slow"
	case buy.CauseUnreadable:
		return "mend those files, or name their `encoding`"
	case buy.CauseAttachment:
		return "check `attach` and `attach-root`"
	}
	invalidAnswer := cause == provider.CauseInvalid || cause == provider.CauseInvalidOutput
	switch {
	case kind == task.Custom:
		return "check `url`, `body` and `extract`"
	case cause == provider.CauseUnknownModel && kind != task.Ready:
		return "check `model`"
	case cause == provider.CauseCutOff && r.spec.MaxTokens == 0:
		return "ask for shorter answers in `prompt`, or raise `max-tokens` by hand"
	case cause == provider.CauseCutOff:
		return "raise `max-tokens`, or leave it out"
	case cause == provider.CauseTooLong, cause == provider.CauseTooLarge:
		return "cut long texts with `chunk`, lower `max-tokens` or shorten `prompt`"
	case kind == task.Ready:
		return "check the requests in the input"
	case cause == provider.CauseRefused, cause == provider.CauseFiltered:
		return "reword `prompt`"
	case invalidAnswer && kind == task.Embedding:
		return "check that `model` makes embeddings"
	case invalidAnswer && r.task.Answers == nil:
		return "try another `model` or `prompt`"
	case invalidAnswer:
		return "check that `model` supports " + structure + ", and that `prompt` asks for it"
	}
	// A provider that rejects a request names the field.
	for _, clue := range [][2]string{
		{"temperature", "`temperature`"}, {"schema", structure}, {"response_format", structure},
		{"max_", "`max-tokens`"}, {"maxoutput", "`max-tokens`"}, {"system", "`system`"},
	} {
		if strings.Contains(strings.ToLower(message), clue[0]) {
			return "change " + clue[1]
		}
	}
	return "check `model` and `param`"
}

// Money writes an amount with the digits that a person wants.
func Money(amount float64) string {
	if amount < 1 {
		return fmt.Sprintf("%.4f", amount)
	}
	return fmt.Sprintf("%.2f", amount)
}
