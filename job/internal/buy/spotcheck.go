package buy

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// A SpotCheck asks some packed rows again alone, and has the answers asked again whose packs fail that check. Each
// check is stored in the hint of its row's answer, so no stop can lose one. It is safe for concurrent use.
type SpotCheck struct {
	job      *engine.Job
	settings string
	// answers is nil if they have no values that can be compared, and then nothing is checked.
	answers *schema.Schema
	// given is the size that the user gave, or 0.
	given int
	// accept lets that size stand although it changes answers.
	accept bool
	logger *slog.Logger
	// earlierTrusted is what a failed check of journal format 2 has left standing, or 0.
	earlierTrusted int

	mu     sync.Mutex
	ledger *pack.Ledger
	// largest is the largest pack that was answered in this run since the last failure.
	largest int
	// packed counts the rows that were answered in packs in this run.
	packed int
	// checked is set once this run has ended a check.
	checked bool
}

// Condemn marks the answers that a run would ask again because their packs have failed.
func Condemn(config *Config) error {
	s, err := newSpotCheck(config, 0)
	if err == nil {
		_, err = s.Condemn()
	}
	return err
}

// newSpotCheck rebuilds the checks of a job of so many rows from its journal.
func newSpotCheck(config *Config, rows int) (*SpotCheck, error) {
	remembered, err := config.readMemory()
	if err != nil {
		return nil, err
	}
	s := &SpotCheck{
		job: config.Job, settings: config.Task.Settings(), accept: config.IgnoreCheck && config.Pack > 1,
		logger: config.Logger, earlierTrusted: remembered.Packing.Trusted,
	}
	if config.Pack != AutoPack {
		s.given = max(config.Pack, 1)
	}
	s.ledger = pack.NewLedger(s.given, rows)
	if !config.Task.Answers.HasClosedValues() {
		return s, nil
	}
	s.answers = config.Task.Answers
	for text, err := range s.job.Hints() {
		if err != nil {
			return nil, err
		}
		if h := decodeHint(text); h.Check != nil && h.Settings == s.settings {
			s.ledger.Restore(h.Check)
		}
	}
	return s, nil
}

// sizes is [pack.Ledger.Sizes].
func (s *SpotCheck) sizes() (most, trial int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Sizes()
}

// holds is [pack.Ledger.Holds].
func (s *SpotCheck) holds(rows, calls int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answers != nil && s.ledger.Holds(rows, calls)
}

// isOpen is [pack.Ledger.Open].
func (s *SpotCheck) isOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Open()
}

// notePack has some rows of an answered pack asked again alone. The first row's key decides which.
func (s *SpotCheck) notePack(first engine.Key, target string, outcomes []engine.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := len(outcomes)
	s.largest, s.packed = max(s.largest, rows), s.packed+rows
	account := s.ledger.For(rows)
	if s.answers == nil || account == nil {
		return
	}
	start, due := int(binary.LittleEndian.Uint16(first[:])), s.ledger.Due(account, rows)
	for i := range due {
		slot := s.ledger.Slot(account, rows, start, i, due)
		if o := &outcomes[slot]; o.Answered {
			o.Again = true
			o.Hint = s.begin(account.Class, engine.Drawn{Answer: o.Output, Target: target, Items: rows, Slot: slot})
		}
	}
}

// begin returns the hint of a new check.
func (s *SpotCheck) begin(class pack.Class, row engine.Drawn) string {
	check := &pack.Check{
		Class: class, Rows: row.Items, Slot: row.Slot, Target: row.Target, Packed: s.answers.ClosedValues(row.Answer),
	}
	s.ledger.Begin(check)
	return s.hint(check)
}

func (s *SpotCheck) hint(check *pack.Check) string {
	return hint{Group: 1, Settings: s.settings, Check: check}.encode()
}

// noteAlone takes the outcome of an item that was asked alone, in case it is being checked. It reports whether that
// has decided a verdict.
func (s *SpotCheck) noteAlone(item *engine.Item, outcome *engine.Outcome) (decided bool) {
	check := decodeHint(item.Hint).Check
	if check == nil || outcome.Again {
		return false
	}
	if outcome.Answered {
		check.Compare(s.answers.ClosedValues(outcome.Output))
	} else {
		check.Abandon()
		*outcome = engine.Outcome{} // The row keeps the answer that it has.
	}
	outcome.Again = check.Finding == pack.Open
	outcome.First = outcome.Again // A difference is what decides a verdict.
	if !outcome.Again {
		s.end(check)
	}
	outcome.Hint = s.hint(check)
	return check.Verdict != ""
}

func (s *SpotCheck) end(check *pack.Check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.End(check)
	s.checked = true
	if check.Verdict != pack.Failed || check.Size == s.given {
		return
	}
	account := s.ledger.Account(check.Class)
	s.largest = 0
	if check.Trial {
		s.logger.Info("larger packs were tried and are not kept; their rows will be asked again",
			"size", account.Largest, "checked", account.Checked, "differed", account.Differed)
		return
	}
	s.logger.Warn(packError(account).Error() + "; those rows will be asked again in smaller packs")
}

func packError(a *pack.Account) *PackError {
	low, high := a.Interval()
	return &PackError{Size: a.Largest, Checked: a.Checked, Changed: a.Changed(), Low: low, High: high}
}

// Err returns a [*PackError] if packs of the size that the user gave change answers.
func (s *SpotCheck) Err() error {
	if s.given <= 1 || s.accept {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if given := s.ledger.Account(pack.Class{Size: s.given}); given.Verdict == pack.Failed {
		return packError(given)
	}
	return nil
}

// Condemn marks the answers of the packs that have failed, so that they are asked again, or else records that the user
// accepts them. It returns how many it has marked. No run may be under way.
func (s *SpotCheck) Condemn() (marked int, err error) {
	note := "accepted packs " + s.settings
	text, err := s.job.Note(note)
	if err != nil {
		return 0, err
	}
	var accepted []int
	_ = json.Unmarshal([]byte(text), &accepted) // Without the note, nothing is accepted.
	failed, trusted := s.failures(accepted)
	switch {
	case s.accept:
		all, _ := json.Marshal(append(accepted, failed...)) // It holds only numbers.
		if err := s.job.SetNote(note, string(all)); err != nil {
			return 0, err
		}
		return 0, s.job.Unmark(1)
	case trusted == math.MaxInt:
		return 0, nil
	}
	return s.job.Mark(trusted)
}

// failures returns the sizes that have failed and were not accepted, and the largest pack that they leave standing.
func (s *SpotCheck) failures(accepted []int) (sizes []int, trusted int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	trusted = math.MaxInt
	for _, a := range s.ledger.Accounts() {
		if a.Verdict == pack.Failed && !slices.Contains(accepted, a.Size) {
			sizes, trusted = append(sizes, a.Size), min(trusted, s.ledger.Trusted(a))
		}
	}
	if !slices.Contains(sizes, s.given) { // A size that the user gave has a check of its own.
		trusted = max(trusted, s.given)
	}
	if s.earlierTrusted > 0 {
		trusted, s.earlierTrusted = min(trusted, s.earlierTrusted), 0
	}
	return sizes, trusted
}

// Review follows a pass over the job. It marks the answers that are condemned or to be checked, and returns how many.
func (s *SpotCheck) Review() (marked int, err error) {
	condemned, err := s.Condemn()
	if err != nil {
		return 0, err
	}
	begun, err := s.settle()
	return condemned + begun, err
}

// settle begins checks of answers that the job already has, wherever its packs ran out before a doubt was settled.
func (s *SpotCheck) settle() (begun int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.ledger.Accounts() {
		draw := engine.Draw{Count: s.ledger.Unsettled(a), Above: 1, UpTo: a.Size}
		if draw.Count == 0 || s.accept {
			continue
		}
		if a.Trial {
			draw.Above = pack.FreeSize
		}
		err := s.job.MarkDrawn(draw, func(row engine.Drawn) string {
			begun++
			return s.begin(a.Class, row)
		})
		if err != nil {
			return 0, err
		}
	}
	return begun, nil
}

// A PackStatus says what the spot check has found.
type PackStatus struct {
	// Size is the largest pack that was answered at the present setting.
	Size int `json:"size"`
	// Answers counts the items that were answered in packs in this run.
	Answers int `json:"answers"`
	// Comparable is false if the answers have no field with a fixed set of values, and so cannot be checked.
	Comparable bool `json:"comparable"`
	// Checked counts the rows that were asked again alone, and Differed those that then had another answer.
	Checked  int `json:"checked"`
	Differed int `json:"differed"`
	// Changed estimates the share of answers that packing changes beyond the model's own noise. Low and High
	// are the ends of its 95% interval.
	Changed float64 `json:"changed"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
}

// Status returns nil if this run has had no answer in a pack, and has checked none of the present size.
func (s *SpotCheck) Status() *PackStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	account := s.ledger.Account(pack.Class{Size: s.given})
	if s.given == 0 {
		most, _ := s.ledger.Sizes()
		account = s.ledger.For(min(cmp.Or(s.largest, most), most))
	}
	if account == nil || account.Size == 1 || s.largest == 0 && (!s.checked || account.Checked == 0) {
		return nil
	}
	status := &PackStatus{
		Size: max(min(s.largest, account.Size), account.Largest), Answers: s.packed, Comparable: s.answers != nil,
		Checked: account.Checked, Differed: account.Differed, Changed: account.Changed(),
	}
	status.Low, status.High = account.Interval()
	return status
}
