package buy

import (
	"encoding/json"
	"maps"

	"github.com/sluice/sluice/internal/provider/codec"
)

// rememberedSamples is enough to begin the next run with a good cap.
const rememberedSamples = 64

// A memory is what one run of a job hands to the next. It is only advice: what cannot be read is found out again.
type memory struct {
	Targets map[string]targetMemory `json:"targets"`
	// Packing is from journal format 2, which kept the result of a spot check here. It is read once, and not written.
	Packing struct {
		Trusted int `json:"trusted"`
	} `json:"packing,omitzero"`
}

type targetMemory struct {
	Form codec.Form `json:"accepted_form,omitzero"`
	// Reasons says that the model thinks before it answers.
	Reasons bool     `json:"reasons,omitzero"`
	Single  []sample `json:"single,omitzero"`
	Packed  []sample `json:"packed,omitzero"`
}

func (c *Config) readMemory() (m memory, err error) {
	text, err := c.Job.Note(c.memoryNote())
	if json.Unmarshal([]byte(text), &m) != nil || m.Targets == nil {
		m = memory{Targets: map[string]targetMemory{}}
	}
	return m, err
}

// memoryNote names the note that holds the memory of a task's settings.
func (c *Config) memoryNote() string { return "learned " + c.Task.Settings() }

// Remember saves what has been learned, for the next run.
func (e *Executor) Remember() error { return e.Job.SetNote(e.memoryNote(), e.encodeMemory()) }

func (e *Executor) encodeMemory() string {
	m := memory{Targets: maps.Clone(e.remembered.Targets)}
	recent := func(l *lengths) []sample { return l.samples[max(len(l.samples)-rememberedSamples, 0):] }
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.targets {
		form := t.suspects.search.form
		if e.Structured != "" { // The user's choice for this run says nothing about the server.
			form.Structured = m.Targets[t.memoryName()].Form.Structured
		}
		m.Targets[t.memoryName()] = targetMemory{
			Form: form, Reasons: t.caps.reasons,
			Single: recent(&t.caps.lengths[forRow]), Packed: recent(&t.caps.lengths[forPack]),
		}
	}
	text, _ := json.Marshal(m) // It holds only texts and numbers.
	return string(text)
}
