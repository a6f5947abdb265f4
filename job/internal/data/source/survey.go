package source

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"
)

// maxSurveyRows is the most header rows that an export has under its first.
const maxSurveyRows = 2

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
		value := strings.ReplaceAll(strings.TrimSpace(c.Value), "'", `"`)
		return value != "" && !strings.HasPrefix(value, `{"ImportId"`)
	})
}
