package engine

// Note returns what [Journal.SetNote] has kept under a name, or "".
func (j *Journal) Note(name string) (value string, err error) {
	err = j.readers.QueryRow(`SELECT ifnull(max(value), '') FROM sluice_notes WHERE name = ?`, name).Scan(&value)
	return value, err
}

// Notes returns the values of the notes whose names start with a prefix.
func (j *Journal) Notes(prefix string) ([]string, error) {
	const text = `SELECT value FROM sluice_notes WHERE instr(name, ?) = 1 ORDER BY name`
	return collect(query(j.readers, scanOne[string], text, prefix))
}

// SetNote keeps a small value with the journal, such as something that was learned about a provider.
func (j *Journal) SetNote(name, value string) error {
	if j.readOnly() {
		return ErrReadOnly
	}
	_, err := j.writer.Exec(`INSERT OR REPLACE INTO sluice_notes (name, value) VALUES (?, ?)`, name, value)
	return err
}

// Knows reports whether rows were ever loaded with these settings.
func (j *Journal) Knows(settings string) (known bool, err error) {
	err = j.readers.QueryRow(`SELECT ? IN sluice_settings`, settings).Scan(&known)
	return known, err
}

// The migrations leave these notes in a journal that has held rows in an earlier format.
const (
	// Format1Note has the settings that the job had in format 1.
	Format1Note = "format 1 settings"
	// Format2Note is not empty.
	Format2Note = "format 2"
)
