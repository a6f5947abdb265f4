package buy

import (
	"encoding/json"

	"github.com/sluice/sluice/internal/provider/codec"
)

// rememberedSamples is enough to begin the next run with a good cap.
const rememberedSamples = 64

// A memory is what one run of a job hands to the next. It is only advice: what cannot be read is found out again.
type memory struct {
	Targets map[string]targetMemory `json:"targets"`
	Packing packingMemory           `json:"packing,omitzero"`
}

type targetMemory struct {
	Form codec.Form `json:"accepted_form,omitzero"`
	// Reasons says that the model thinks before it answers.
	Reasons bool     `json:"reasons,omitzero"`
	Single  []sample `json:"single,omitzero"`
	Packed  []sample `json:"packed,omitzero"`
}

func decodeMemory(text string) (m memory) {
	if json.Unmarshal([]byte(text), &m) != nil || m.Targets == nil {
		return memory{Targets: map[string]targetMemory{}}
	}
	return m
}

// Memory returns what has been learned, for [Config.Memory].
func (e *Executor) Memory() string {
	m := decodeMemory(e.Config.Memory)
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
	m.Packing = e.packing.packingMemory
	text, _ := json.Marshal(m) // It holds only texts and numbers.
	return string(text)
}
