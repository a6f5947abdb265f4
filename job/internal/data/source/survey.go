package source

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"
)

// maxSurveyRows is the most header rows that an export has under its first.
const maxSurveyRows = 2

// withoutHeaderRows passes over the first rows under a header: as many as skip
// says, or as belong to the header of a survey's export, which it also returns.
func withoutHeaderRows(r table.Reader, skip int) (_ table.Reader, survey int) {
	ahead := &lookahead{Reader: r}
	if r.Header().Line > 0 {
		ahead.fill(maxSurveyRows)
		survey = surveyRows(r.Header().Names, ahead.rows)
	}
	for range max(skip, survey) {
		if _, err := ahead.Read(); err != nil {
			break // The next Read returns it again.
		}
	}
	return ahead, survey
}

// A lookahead is a reader of which some rows have been read already.
type lookahead struct {
	table.Reader
	rows []table.Row
	err  error // what follows the last of rows
}

func (l *lookahead) fill(n int) {
	for len(l.rows) < n {
		var row table.Row
		row, l.err = l.Reader.Read()
		if l.err != nil {
			return
		}
		row.Cells, row.Needed = slices.Clone(row.Cells), slices.Clone(row.Needed)
		l.rows = append(l.rows, row)
	}
}

func (l *lookahead) Read() (row table.Row, err error) {
	if len(l.rows) > 0 {
		row = l.rows[0]
		l.rows = slices.Delete(l.rows, 0, 1)
		return row, nil
	}
	if l.err == nil {
		row, l.err = l.Reader.Read()
	}
	return row, l.err
}

// surveyRows returns how many of the first rows under a header are the further
// header rows of a Qualtrics or SurveyMonkey export. It goes only by marks that
// no respondent's row can have.
func surveyRows(columns []string, rows []table.Row) int {
	if i := slices.IndexFunc(rows, isImportRow); i >= 0 {
		return i + 1
	}
	if len(rows) == 0 {
		return 0
	}
	first := func(column string) (value string, exists bool) {
		i := table.Match(columns, column)
		if i < 0 || i >= len(rows[0].Cells) {
			return "", false
		}
		return strings.TrimSpace(rows[0].Cells[i].Value), true
	}

	// A Qualtrics workbook has only the row of questions, which spells out the id's name.
	if label, _ := first("ResponseId"); table.Match([]string{label}, "Response ID") == 0 {
		return 1
	}
	// SurveyMonkey's row of choices has nothing under the ids that every response has.
	respondent, hasRespondent := first("Respondent ID")
	collector, hasCollector := first("Collector ID")
	if hasRespondent && hasCollector && respondent == "" && collector == "" {
		return 1
	}
	return 0
}

// isImportRow reports whether a row holds nothing but the ids by which
// Qualtrics imports its own exports.
func isImportRow(row table.Row) bool {
	return !slices.ContainsFunc(row.Cells, func(c table.Cell) bool {
		value := strings.TrimSpace(c.Value)
		return value != "" && !strings.HasPrefix(value, `{"ImportId"`) && !strings.HasPrefix(value, `{'ImportId'`)
	})
}
