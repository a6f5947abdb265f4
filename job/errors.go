package job

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/problem"
	"github.com/sluice/sluice/job/internal/task"
)

// An Error says what went wrong. It has a Kind, the Err that it wraps, and a Remedy if one is known. InFile is set for
// a fault in a job file.
type Error = problem.Error

// The kinds of [Error] say where it leaves the job.
const (
	// Unexpected is a fault of the machine, such as a full disk.
	Unexpected = problem.Unexpected
	// Invalid is a fault in the Spec or the input. Nothing was sent.
	Invalid = problem.Invalid
	// Stopped leaves rows pending. The same Spec continues the job.
	Stopped = problem.Stopped
	// Interrupted is like Stopped, at the caller's wish.
	Interrupted = problem.Interrupted
)

// These are among the errors that an [Error] of the kind [Stopped] wraps.
type (
	// An AccountError reports that no call to its Target can work, for a Cause such as "bad-key" or "no-credit".
	AccountError = buy.AccountError
	// A WaitError reports a pause or an outage that is longer than Spec.MaxWait.
	WaitError = buy.WaitError
	// A PackError reports that packs of its Size clearly change answers.
	PackError = buy.PackError
)

var (
	invalid  = problem.AsInvalid
	invalidf = problem.Invalidf
	stoppedf = problem.Stoppedf
)

func interrupted(cause error) error {
	return &Error{Kind: Interrupted, Err: problem.Restate(cause, "interrupted")}
}

// explain says why a run ended early. The layers below know neither the settings nor what the user can do.
func (s *session) explain(err error) error {
	if e, is := errors.AsType[*Error](err); is {
		return e
	}
	if errors.Is(err, engine.ErrDrained) || errors.Is(err, context.Canceled) {
		return interrupted(err)
	}
	if e, is := errors.AsType[*engine.BudgetError](err); is {
		const text = "stopped, because the next purchase could exceed the budget of %v: %s is spent, and it could cost %s"
		const digits = 4
		spent, next := humanize.FtoaWithDigits(e.Spent, digits), humanize.FtoaWithDigits(e.Next, digits)
		return stoppedf(err, text, s.spec.Budget.Amount, spent, next).Hint("raise `budget`, or lower `max-tokens`")
	}
	if e, is := errors.AsType[*engine.SaveError](err); is {
		const text = "cannot save to %s, and the answers of %d calls are lost: %v"
		_, remedy := describeFault(e.Err)
		lost := problem.Restate(err, text, s.job.Path(), e.Lost, e.Err)
		return &Error{Err: lost, Remedy: remedy + "; the job then continues"}
	}
	if e, is := errors.AsType[*engine.CanaryError](err); is {
		return stoppedf(err, "stopped, because the first %d rows all failed: %v", e.Rows, e.Failure).
			Hint("%s, or set `keep-going` if only these rows are at fault", s.remedy(e.Failure.Cause, e.Failure.Message, ""))
	}
	if e, is := errors.AsType[*AccountError](err); is {
		return stoppedf(err, "%v", e).Hint("%s", s.remedy(e.Cause, e.Message, e.Target))
	}
	if e, is := errors.AsType[*WaitError](err); is {
		stopped := stoppedf(err, "%v", err).Hint("try later, or wait longer than `max-wait` %v", s.spec.MaxWait)
		if e.Learned {
			stopped.Remedy += "; if the provider's limits have changed, 'sluice quota --reset' forgets what was learned"
		}
		return stopped
	}
	switch {
	case errors.As(err, new(*PackError)):
		return stoppedf(err, "stopped, because %v", err).
			Hint("a smaller `pack`, auto or none asks those rows again; `keep-going` accepts the difference")
	case errors.Is(err, sluice.ErrNewerStore):
		return stoppedf(err, "%v", err).Hint("or share no quota, with `store` memory")
	case errors.As(err, new(*send.UnreachableError)):
		return stoppedf(err, "%v", err).Hint("%s and the network", s.remedy(provider.CauseWrongPath, "", ""))
	}
	return err
}

// A remedy names the setting to change when every row fails for one of some causes.
type remedy struct {
	causes []string
	// when and clue, if set, must hold too: the one of the job, and the other as a part of the provider's message.
	when func(*session) bool
	clue string
	text string
}

func is(kind task.Kind) func(*session) bool {
	return func(s *session) bool { return s.task.Kind == kind }
}

func hasConversations(s *session) bool { return s.spec.Messages != "" }

var (
	wrongAddress = []string{
		provider.CauseWrongPath, provider.CauseBadReply, provider.CauseEmptyReply, provider.CauseConnection,
	}
	invalidAnswer = []string{provider.CauseInvalid, provider.CauseInvalidOutput}
	tooLong       = []string{provider.CauseTooLong, provider.CauseTooLarge}
	// lasting are the causes that another attempt does not mend.
	lasting = append([]string{buy.CauseUnreadable, buy.CauseAttachment, provider.CauseCutOff}, tooLong...)
)

// canChunk reports whether the job may cut its rows, and has nothing in them but text that cutting would shorten.
func (s *session) canChunk() bool {
	return s.task.Kind != task.Ready && s.spec.Key == "" && s.spec.Messages == "" && len(s.spec.Attach) == 0
}

func (s *session) canAddTarget() bool { return s.spec.Embed == "" && !s.spec.BatchAPI }

// remedies are in order, and the first that fits is given. One with no causes fits any.
var remedies = []remedy{
	{causes: []string{provider.CauseBadKey, provider.CauseForbidden}, text: "check {key} and what it is allowed to do"},
	{
		causes: []string{provider.CauseNoCredit, provider.CauseSpendCap, provider.CauseNoQuota},
		text:   "check the account's credit and spending limit",
	},
	{causes: wrongAddress, when: is(task.Custom), text: "check `url`"},
	{causes: wrongAddress, text: "check `base-url`"},
	{causes: []string{provider.CauseServerError}, text: "try later, or look at the server's log or status page"},
	{causes: []string{provider.CauseTimeout}, text: "try later if the provider is down, raise `timeout` if it is slow"},
	{causes: []string{buy.CauseAttachment}, text: "check `attach` and `attach-root`"},
	{causes: []string{buy.CauseUnreadable}, when: hasConversations, text: "check the column that `messages` names"},
	{causes: []string{buy.CauseUnreadable}, text: "mend those files, or name their `encoding`"},
	{when: is(task.Custom), text: "check `url`, `body` and `extract`"},
	{
		causes: []string{provider.CauseCutOff}, when: func(s *session) bool { return s.spec.MaxTokens == 0 },
		text: "ask for shorter answers in `prompt`, or raise `max-tokens` by hand",
	},
	{causes: []string{provider.CauseCutOff}, text: "raise `max-tokens`, or leave it out"},
	{causes: tooLong, when: (*session).canChunk, text: "cut long texts with `chunk`{cap}"},
	{causes: tooLong, when: (*session).canAddTarget, text: "send long rows to a `target` that takes more{cap}"},
	{causes: tooLong, text: "shorten the long rows"},
	{when: is(task.Ready), text: "check the requests in the input"},
	{causes: []string{provider.CauseUnknownModel}, text: "check `model`"},
	{causes: []string{provider.CauseRefused, provider.CauseFiltered}, text: "reword `prompt`"},
	{causes: invalidAnswer, when: is(task.Embedding), text: "check that `model` makes embeddings"},
	{
		causes: invalidAnswer, when: func(s *session) bool { return s.task.Answers == nil },
		text: "try another `model` or `prompt`",
	},
	{causes: invalidAnswer, text: "check that `model` supports {fields}, and that `prompt` asks for it"},
	{clue: "temperature", text: "change `temperature`"},
	{clue: "schema", text: "change {fields}"},
	{clue: "response_format", text: "change {fields}"},
	{clue: "max_", text: "change `max-tokens`"},
	{clue: "maxoutput", text: "change `max-tokens`"},
	{clue: "system", text: "change `system`"},
	{text: "check `model` and `param`"},
}

// remedy returns what to do about a cause that holds for every row at a target, which by default is the first.
func (s *session) remedy(cause, message, targetName string) string {
	i := slices.IndexFunc(remedies, func(r remedy) bool {
		return (r.causes == nil || slices.Contains(r.causes, cause)) && (r.when == nil || r.when(s)) &&
			strings.Contains(strings.ToLower(message), r.clue)
	})
	fields := "`field`"
	if s.spec.Schema != "" {
		fields = "`schema`"
	}
	lowerCap := ""
	if s.spec.MaxTokens > 0 {
		lowerCap = ", or lower `max-tokens`"
	}
	named := max(slices.IndexFunc(s.targets, func(t target) bool { return t.Name == targetName }), 0)
	blanks := strings.NewReplacer("{key}", s.targets[named].keySource, "{fields}", fields, "{cap}", lowerCap)
	return blanks.Replace(remedies[i].text)
}

// remedyForRows returns what to do about the failed rows that a retry alone would not help, or "" if there are none.
func (s *session) remedyForRows(failed map[string]int) string {
	var texts []string
	for _, cause := range lasting {
		if failed[cause] > 0 {
			texts = append(texts, s.remedy(cause, "", ""))
		}
	}
	return strings.Join(slices.Compact(texts), "; ")
}
