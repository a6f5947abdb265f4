package job

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/sink"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// An identity is the provider and model that a job's answers are filed under.
type identity struct {
	Provider string `json:"provider"`
	Model    string `json:"model"`
}

func (t *target) identity() identity {
	if t.Provider == nil {
		return identity{}
	}
	return identity{t.Provider.Name, t.Model}
}

// A filing is what a journal remembers about all the settings that it has been run with.
type filing struct {
	Settings string `json:"settings"`
	// Identity is what the answers are filed under, and Targets are those that were last used side by side.
	Identity identity   `json:"identity"`
	Targets  []identity `json:"targets,omitzero"`
	// Mixed is set once the answers may have come from several targets.
	Mixed bool `json:"mixed,omitzero"`
}

const filingNote = "filing "

// A question is what a job asks of each row, and how the answers are filed.
type question struct {
	task   *task.Task
	filing filing
	// formerSettings are what earlier formats called its settings, if the journal may have answers from then.
	formerSettings []string
	// inTable has the filings that the job's table has kept.
	inTable []filing
}

// hasSettings reports whether settings from a journal are those of the question.
func (q *question) hasSettings(settings string) bool {
	return settings == q.filing.Settings || slices.Contains(q.formerSettings, settings)
}

// chooseQuestion files the answers under the first target. But a job that asks the same as an earlier run keeps that
// one's identity for as long as one of its targets stays, so that adding or removing a target outdates nothing.
func (s *session) chooseQuestion(journal *engine.Journal, before *description, held sink.Holdings) (question, error) {
	var own []identity
	for _, t := range s.targets {
		if !t.Fallback {
			own = append(own, t.identity())
		}
	}
	earlier, err := readFilings(journal, before)
	if err != nil {
		return question{}, err
	}
	var inTable []filing
	_ = json.Unmarshal(held.Memo, &inTable) // A table may have none.
	if held.IsAhead {
		earlier = append(inTable, earlier...)
	} else {
		earlier = append(earlier, inTable...)
	}
	for _, f := range earlier {
		if !slices.ContainsFunc(own, func(id identity) bool { return id == f.Identity || slices.Contains(f.Targets, id) }) {
			continue
		}
		q, err := s.newQuestion(journal, f.Identity, own)
		if err != nil || q.hasSettings(f.Settings) {
			q.filing.Mixed, q.inTable = q.filing.Mixed || f.Mixed, inTable
			return q, err
		}
	}
	q, err := s.newQuestion(journal, own[0], own)
	q.inTable = inTable
	return q, err
}

// memo returns the filings that a keyed table keeps, since they outlast its journal: the present one, and then those
// that the targets of a later run might not lead to.
func (q *question) memo() json.RawMessage {
	earlier := slices.DeleteFunc(slices.Clone(q.inTable), func(f filing) bool {
		return !f.Mixed || f.Settings == q.filing.Settings
	})
	text, _ := json.Marshal(append([]filing{q.filing}, earlier...)) // It holds only texts.
	return text
}

// readFilings lists that of the job's last run first.
func readFilings(journal *engine.Journal, before *description) ([]filing, error) {
	notes, err := journal.Notes(filingNote)
	all := make([]filing, len(notes))
	for i, note := range notes {
		_ = json.Unmarshal([]byte(note), &all[i]) // One that is damaged fits no target.
	}
	if i := slices.IndexFunc(all, func(f filing) bool { return f.Settings == before.Settings }); i >= 0 {
		all[0], all[i] = all[i], all[0]
	} else if before.Settings != "" {
		all = slices.Insert(all, 0, before.filing())
	}
	return all, err
}

func (s *session) newQuestion(journal *engine.Journal, id identity, targets []identity) (q question, err error) {
	if q.task, err = s.newTask(id); err != nil {
		return q, err
	}
	q.filing = filing{Settings: q.task.Settings(), Identity: id, Targets: targets, Mixed: len(s.targets) > 1}
	// Earlier formats did not record a URL's headers, so their answers count as asked with those of the next run.
	format2, err := journal.Note(engine.Format2Note)
	if err != nil || format2 == "" || strings.HasPrefix(format2, headersNote) && format2 != q.headersNote() {
		return q, err
	}
	format1, err := journal.Note(engine.Format1Note)
	q.formerSettings = q.task.UseEarlierFormats(format1)
	return q, err
}

const headersNote = "with the headers "

func (q *question) headersNote() string {
	return fmt.Sprintf("%s%.8x", headersNote, sha256.Sum256(fmt.Append(nil, q.task.Header)))
}

// record tells a journal that it has rows for the question.
func (q *question) record(journal *engine.Journal) error {
	if q.formerSettings != nil {
		if err := journal.SetNote(engine.Format2Note, q.headersNote()); err != nil {
			return err
		}
	}
	text, _ := json.Marshal(q.filing) // It holds only texts.
	return journal.SetNote(filingNote+q.filing.Settings, string(text))
}

// newTask says what to ask of each row.
func (s *session) newTask(id identity) (*task.Task, error) {
	given := &s.spec
	spec := task.Spec{
		Model: id.Model, Simulated: s.targets[0].simulated,
		System: given.System, Prompt: given.Prompt, Messages: given.Messages,
		Embed: given.Embed, Temperature: given.Temperature,
		Attach: given.Attach, Files: s.files, URL: given.URL, Body: given.Body, Extract: given.Extract,
	}
	spec.Provider, _ = provider.Lookup(id.Provider)
	params, err := parseParams(given.Params)
	if err != nil {
		return nil, err
	}
	spec.Extra = []byte(task.Unmarked(string(params)))
	if given.URL != "" {
		spec.Header = askedHeaders(given.Headers)
	}
	if given.Schema != "" {
		spec.Schema = []byte(given.Schema)
	} else if len(given.Fields) > 0 {
		if spec.Schema, err = schema.Of(given.Fields); err != nil {
			return nil, invalid(err)
		}
	}
	t, err := task.New(spec, s.secrets)
	return t, invalid(err)
}

// askedHeaders returns the headers that are part of what a URL is asked.
func askedHeaders(lines []string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		if !task.IsCredential(name, value) {
			header.Add(name, strings.TrimSpace(value))
		}
	}
	header.Del("Accept-Encoding") // It is not sent.
	return header
}
