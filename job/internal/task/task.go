// Package task says what a job asks of each row, whichever target will answer it. It decides which rows ask the
// same, and so which answers are reused.
//
// Its errors name settings in backquotes, as a job file spells them.
package task

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/task/attach"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// A Spec says what to ask. Of Prompt, Embed and URL at most one is set. With none, the rows are ready-made
// requests in the Batch format.
type Spec struct {
	// Provider and Model are those that the answers are filed under. Provider is nil with a URL.
	Provider *provider.Provider
	Model    string
	// Simulated keeps the answers apart from those of the real provider.
	Simulated bool

	System, Prompt, Embed string
	// Messages names the column that holds a conversation, which the Prompt follows if there is one.
	Messages      string
	Temperature   *float64
	Schema, Extra json.RawMessage
	// Attach has a template for the path of each file that goes with the prompt, which Files must allow.
	Attach []string
	Files  *attach.Files

	URL, Body string
	// Header has those headers for a URL that are part of what is asked.
	Header http.Header
	// Extract is the path of the answer within a JSON reply.
	Extract string
}

// A Kind is a way of turning a row into a request.
type Kind uint8

// The kinds of task.
const (
	Ready     Kind = iota // The row is a line of a Batch file.
	Prompt                // The row fills in a prompt for a model.
	Embedding             // The row fills in a text to embed.
	Custom                // The row fills in a URL and a body for any JSON API.
)

// A Task is a checked Spec. It is safe for concurrent use.
type Task struct {
	Spec
	Kind Kind
	// Answers checks the answers. It is nil if they have no schema.
	Answers *schema.Schema

	columns     []string
	inText      int // The first so many columns are in the text, and any others only in attachments.
	text        template
	attachments []template
	custom      *custom
	// shared is a hash of what all rows' answers depend on. It holds no template, so that answers are keyed by
	// the request as it is sent.
	shared [sha256.Size]byte
	// templates is what else the settings consist of.
	templates string
	earlier   earlierFormats
}

// New checks spec. The secrets that a URL or a body names are looked up in secrets, and added to them.
func New(spec Spec, secrets *Secrets) (t *Task, err error) {
	t = &Task{Spec: spec}
	if t.Answers, err = schema.Compile(spec.Schema); err != nil {
		return nil, err
	}
	switch {
	case spec.URL != "":
		t.Kind, err = Custom, t.useCustom(secrets)
	case spec.Prompt != "" || spec.Messages != "":
		t.Kind, err = Prompt, t.useText(spec.Prompt)
	case spec.Embed != "":
		t.Kind, err = Embedding, t.useText(spec.Embed)
	default:
		t.columns = readyColumns
	}
	if err != nil {
		return nil, err
	}
	t.shared, err = t.hashShared(t.Header)
	return t, err
}

func (t *Task) useText(text string) error {
	if all := text + t.System; Unmarked(all) != all {
		return errors.New("a prompt is stored with the job, so it cannot hold a secret; remove the {{env:...}}")
	}
	if t.Messages != "" {
		t.columns, t.templates = []string{t.Messages}, t.Messages+"\x00"
	}
	t.text = parseTemplate(text, &t.columns)
	t.templates += text
	t.inText = len(t.columns)
	for _, path := range t.Attach {
		t.attachments = append(t.attachments, parseTemplate(path, &t.columns))
		t.templates += "\x00" + path
	}
	if len(t.columns) == 0 {
		return noColumn(text)
	}
	if len(parseTemplate(t.System, new([]string)).parts) > 0 {
		return errors.New("the system prompt is the same for all rows; move the {{column}} to `prompt`, " +
			`or write \{{ for the braces themselves`)
	}
	return nil
}

var singleBraces = regexp.MustCompile(`\{[\pL\pN_ -]+\}`)

// noColumn quotes what arrived, since a notebook or a format string may have changed what the user wrote.
func noColumn(prompt string) error {
	const cause = "the prompt names no column, so every row would get the same answer"
	if single := singleBraces.FindString(prompt); single != "" {
		return fmt.Errorf("%s: it arrived with %s, in single braces; a column is {%[2]s}, which a notebook's ! "+
			"and Python's f-strings need written as {{{%[2]s}}}", cause, single)
	}
	return fmt.Errorf("%s: it arrived as %.200q; write a column as {{name}}", cause, prompt)
}

// hashShared decides which answers are reused, so a change to it outdates every user's journal.
func (t *Task) hashShared(header http.Header) ([sha256.Size]byte, error) {
	shared := struct {
		Provider    string          `json:"provider,omitzero"`
		Simulated   bool            `json:"simulated,omitzero"`
		Model       string          `json:"model,omitzero"`
		System      string          `json:"system,omitzero"`
		Temperature *float64        `json:"temperature,omitzero"`
		Schema      json.RawMessage `json:"schema,omitempty"`
		Extra       json.RawMessage `json:"extra,omitempty"`
		Extract     string          `json:"extract,omitzero"`
		Embedding   bool            `json:"embedding,omitzero"`
		Attachments int             `json:"attachments,omitzero"`
		Header      http.Header     `json:"header,omitempty"`
		Messages    bool            `json:"messages,omitzero"`
	}{
		Simulated: t.Simulated, Model: t.Model, System: t.System, Temperature: t.Temperature, Schema: t.Schema,
		Extra: t.Extra, Extract: t.Extract, Embedding: t.Kind == Embedding, Attachments: len(t.Attach), Header: header,
		Messages: t.Messages != "",
	}
	if t.Provider != nil {
		shared.Provider = t.Provider.Name
	}
	if t.Kind == Ready {
		shared.Model = "" // Each line has it.
	}
	text, err := json.Marshal(shared)
	return sha256.Sum256(text), err
}

// Columns returns the columns that a request needs.
func (t *Task) Columns() []string { return t.columns }

// TextColumns returns the first of those: all but the ones that only name or hold attachments.
func (t *Task) TextColumns() []string {
	if len(t.attachments) == 0 {
		return t.columns
	}
	return t.columns[:t.inText]
}

// Settings returns a hash of all that shapes the answers.
func (t *Task) Settings() string { return hashSettings(t.shared, t.templates) }

func hashSettings(shared [sha256.Size]byte, templates string) string {
	sum := sha256.Sum256(append(shared[:], templates...))
	return hex.EncodeToString(sum[:16])
}

// Row prepares a row of the input for the job.
func (t *Task) Row(row table.Row) (r engine.Row, err error) {
	r.Line = row.Line
	filled := func(value string) bool { return strings.TrimSpace(value) != "" }
	// Identity is what sets the row's request apart, and inFormat1 what did in that format.
	var identity, inFormat1 string
	switch {
	case row.Fault != "": // It fails when it is sent, and gets a new key once it is mended.
		identity = "\x00" + row.Fault
	case t.Kind == Ready:
		if identity, inFormat1, err = t.identifyReady(row.Needed); err != nil {
			return r, fmt.Errorf("line %d: %w", row.Line, err)
		}
	case !slices.ContainsFunc(row.Needed, filled):
		r.Skip, r.Data = true, record.Encode(row)
		return r, nil
	case t.Kind == Custom:
		identity = t.custom.identity.fill(row.Needed)
		if t.earlier.format1 {
			inFormat1 = t.custom.format1.fill(row.Needed)
		}
	default:
		if i := slices.IndexFunc(row.Needed[:t.inText], table.HoldsFile); i >= 0 {
			return r, table.Fault(table.ErrKind, row.Line,
				"take it out of the prompt; a picture or a PDF is sent with {option} '{{"+t.columns[i]+"}}'",
				"column %.60q holds bytes, not text", t.columns[i]).WithOption("attach")
		}
		if identity, err = t.identifyText(row.Needed); err != nil {
			row.Fault = err.Error()
			return t.Row(row)
		}
		if len(t.attachments) > 0 {
			var names string
			row.FileHashes, names, r.Unreadable = t.hashAttachments(row.Needed)
			r.Alias = keyOf(t.shared, names+identity, row.Repeat)
			identity = row.FileHashes + identity
		}
	}
	r.Data, r.Key = record.Encode(row), keyOf(t.shared, identity, row.Repeat)
	r.Formers = t.earlier.keys(identity, inFormat1, row.Repeat)
	return r, nil
}

// identifyText returns the texts that a row sends, however its conversation is spelt.
func (t *Task) identifyText(values []string) (string, error) {
	history, last, err := t.conversation(values)
	if t.Messages == "" {
		return last, nil
	}
	return fmt.Sprintf("%q%s", history, last), err
}

// keyOf returns the key of a request. The job's output cap is no part of it.
//
// A row's first repeat asks what the row does without repeats, so that it has the same answer.
func keyOf(shared [sha256.Size]byte, identity string, repeat int) engine.Key {
	if repeat > 1 {
		shared = sha256.Sum256(fmt.Appendf(shared[:], "repeat %d", repeat))
	}
	return engine.KeyOf(append(shared[:], identity...))
}

// Values returns the values of [Task.Columns] in a stored row. A [*record.FaultError] concerns only that row.
func (t *Task) Values(data []byte) ([]string, error) {
	values, err := record.Needed(data)
	if err == nil && len(values) != len(t.columns) {
		return nil, record.ErrDamaged
	}
	return values, err
}

// SystemText returns the system prompt as it is sent.
func (t *Task) SystemText() string { return parseTemplate(t.System, nil).tail }

// SharedText returns the start of the prompt, up to its first column.
func (t *Task) SharedText() string {
	if t.Messages != "" { // The prompt comes after what differs from row to row.
		return ""
	}
	if len(t.text.parts) == 0 {
		return t.text.tail
	}
	return t.text.parts[0].text
}

// Text returns the whole prompt, or the text to embed, for a row's values.
func (t *Task) Text(values []string) string { return t.text.fill(values) }

// Outline returns the prompt with each column standing as {{name}}, under the name that is given for it.
func (t *Task) Outline(columns []string) string {
	names := make([]string, len(columns))
	for i, name := range columns {
		names[i] = "{{" + name + "}}"
	}
	return t.text.fill(names)
}
