package buy

import (
	"encoding/json"

	"github.com/sluice/sluice/job/internal/buy/pack"
)

// A hint is what one call leaves for the next call of the same item. Journals hold hints, and one that cannot be
// read counts as empty.
type hint struct {
	// Cap is the least cap to give.
	Cap int `json:"cap,omitzero"`
	// AtCeiling says that the answer was cut off although no higher cap could be chosen.
	AtCeiling bool `json:"at_ceiling,omitzero"`
	// LowCap says that the item was refused as too large beside the usual cap.
	LowCap bool `json:"low_cap,omitzero"`
	// Invalid says that an answer did not have the fields.
	Invalid bool `json:"invalid,omitzero"`
	// Exchange is a hash of the last request that got an invalid answer, and of that answer.
	Exchange uint64 `json:"exchange,omitzero"`
	// Refusals counts those in a row that may have been chance.
	Refusals int `json:"refusals,omitzero"`
	// Group is the most items that may share the call.
	Group int `json:"group,omitzero"`
	// Skip names the targets that cannot answer the item, and Tries counts its invalid answers since the last.
	Skip  []string `json:"skip,omitzero"`
	Tries int      `json:"tries,omitzero"`
	// Check is the item's spot check, and Settings are those of its job, since a journal may hold several.
	Check    *pack.Check `json:"check,omitzero"`
	Settings string      `json:"settings,omitzero"`
}

func decodeHint(text string) (h hint) {
	if text != "" {
		_ = json.Unmarshal([]byte(text), &h)
	}
	return h
}

func (h hint) encode() string {
	text, _ := json.Marshal(h) // It holds only texts and numbers.
	if len(text) == len("{}") {
		return ""
	}
	return string(text)
}
