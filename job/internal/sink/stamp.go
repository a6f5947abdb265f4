package sink

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/engine"
)

const (
	stampVersion = 3
	stampPrefix  = "Results of a Sluice job: "
	// format1 is the stamp of a table that has no companion yet.
	format1 = "Results of Sluice job %s with columns %s at revision %d"
)

// A stamp says whose results a table holds, and which of its columns.
type stamp struct {
	Version int    `json:"version"`
	Job     string `json:"job"`
	// Revision is the revision of the job that all rows have reached.
	Revision int64 `json:"revision"`
	// Loaded is the load of the job whose positions the rows have.
	Loaded int64 `json:"loaded"`
	// Selected is set if only rows in some states were written.
	Selected bool `json:"selected,omitzero"`
	// Key is that of the [Layout], and Settings those of the job's last load.
	Key      string `json:"key,omitzero"`
	Settings string `json:"settings,omitzero"`
	// HasOlderRows is set if the table had rows when it got its key or this journal, which may not have them all.
	HasOlderRows bool `json:"older_rows,omitzero"`
	// Memo is that of the [Options].
	Memo json.RawMessage `json:"memo,omitzero"`
	// Position is the name of what holds a row's position.
	Position string `json:"position"`
	// Input has the input's columns, from which the rows' identities were made.
	Input []string `json:"input"`
	// Slots has the columns that the job writes, in the order of a [fingerprint].
	Slots []slot `json:"slots"`
}

// A slot is a column that the job writes. It loses its name when the column is
// removed, and is not used again.
type slot struct {
	Name string `json:"name,omitzero"`
	Type string `json:"type,omitzero"` // as the job last asked for it
	Role role   `json:"role,omitzero"`
}

// A role marks the columns that are read back from a table, or no longer written.
type role string

const (
	inputRole  role = "input"
	outputRole role = "output"
	modelRole  role = "model"
	// retiredRole is that of a column which the results no longer have.
	retiredRole role = "retired"
)

func (s stamp) String() string {
	data, _ := json.Marshal(s) // It holds only strings and numbers.
	return stampPrefix + string(data)
}

// isAhead reports whether the table was last written from another journal, or from a later state of this one.
func (s stamp) isAhead(journal engine.Status) bool {
	return s.Job != journal.ID || max(s.Revision, s.Loaded) > journal.Revision
}

// parseStamp returns errForeign for text that is no stamp.
func parseStamp(text string) (stamp, error) {
	var s stamp
	var shape string
	if _, err := fmt.Sscanf(text, format1, &s.Job, &shape, &s.Revision); err == nil {
		s.Version = 1
		return s, nil
	}
	data, ok := strings.CutPrefix(text, stampPrefix)
	if !ok || json.Unmarshal([]byte(data), &s) != nil {
		return s, foreignTable()
	}
	if s.Version > stampVersion {
		return s, conflict(errUntraceable, "a newer version of Sluice wrote it")
	}
	return s, nil
}
