package job

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/score"
)

// shownConfusions is how many of the commonest confusions a [Matches] lists.
const shownConfusions = 10

type (
	// Matches says in how many Rows two labels were the same. Value is their share, Low and High bound it with
	// 95% confidence, and Confusions lists the commonest pairs that differed.
	Matches = score.Result
	// An Estimate is a Value with its 95% confidence interval, from Low to High.
	Estimate = score.Estimate
)

// ScoreOptions say what [Job.Score] compares.
type ScoreOptions struct {
	// Field is the column of answers. The default is the job's only field, or output if it has none.
	Field string
	// Truth is the column of the input that has the right answers.
	Truth string
	// Other is a second job on the same rows. Only the rows that both have answered are then compared.
	Other *Job
}

// A Score says how good the answers of one or two jobs are.
type Score struct {
	Field string      `json:"field"`
	Truth string      `json:"truth,omitzero"`
	Jobs  []ScoredJob `json:"jobs"`
	// Agreement is between two jobs.
	Agreement *Matches `json:"agreement,omitzero"`
	// Difference is the second job's accuracy less the first's.
	Difference *Estimate `json:"difference,omitzero"`
	// NoTruth counts the answered rows that were left out of the accuracy, because their Truth is empty.
	NoTruth int `json:"rows_without_truth,omitzero"`
}

// A ScoredJob is one of the jobs in a [Score].
type ScoredJob struct {
	Path     string   `json:"job"`
	Accuracy *Matches `json:"accuracy,omitzero"`
	// Answered and Failed count all the job's rows. One that failed is in no comparison.
	Answered int `json:"answered"`
	Failed   int `json:"failed"`
	// The tokens and the cost are those of all the job's runs. Cost means nothing unless Priced is set.
	InputTokens  int     `json:"input_tokens"`
	OutputTokens int     `json:"output_tokens"`
	Cost         float64 `json:"cost"`
	Priced       bool    `json:"priced"`
}

// Score compares a job's answers with a column of its input, with another job's answers, or with both.
func (j *Job) Score(opts ScoreOptions) (*Score, error) {
	if opts.Truth == "" && opts.Other == nil {
		return nil, invalidf("there is nothing to compare with: name a column of true answers, or a second job")
	}
	field, err := j.answerColumn(opts.Field)
	if err != nil {
		return nil, err
	}
	s := &Score{Field: j.description.Names()[field], Truth: opts.Truth}
	truth := table.Match(j.description.Input, opts.Truth)
	if opts.Truth == "" {
		truth = -1
	} else if truth < 0 {
		return nil, invalid(&table.ColumnError{Missing: []string{opts.Truth}, Columns: j.description.Input})
	}
	var c comparison
	if opts.Other == nil {
		err = j.eachAnswer(func(cells []table.Cell) { c.judge(cells[truth], cells[field]) })
	} else {
		err = j.compare(opts.Other, opts.Field, func(cells []table.Cell, other table.Cell) {
			c.agreement.Add(cells[field], other)
			if truth >= 0 {
				c.judge(cells[truth], cells[field], other)
			}
		})
	}
	if err != nil {
		return nil, err
	}
	return s, c.complete(s, j, opts.Other)
}

// A comparison gathers the counts of a [Score].
type comparison struct {
	agreement score.Tally
	accuracy  [2]score.Tally
	onlyRight [2]int // the rows in which only this job is right
	noTruth   int
}

// judge counts one row's answers, of one job or two.
func (c *comparison) judge(truth table.Cell, answers ...table.Cell) {
	if strings.TrimSpace(truth.Value) == "" {
		c.noTruth++
		return
	}
	var right [2]bool
	for i, answer := range answers {
		right[i] = c.accuracy[i].Add(truth, answer)
	}
	for i := range right {
		if right[i] && !right[1-i] {
			c.onlyRight[i]++
		}
	}
}

func (c *comparison) complete(s *Score, first, second *Job) error {
	jobs := []*Job{first}
	if second != nil {
		jobs = append(jobs, second)
		s.Agreement = new(c.agreement.Result(shownConfusions))
		if s.Agreement.Rows == 0 {
			return invalidf("the two jobs have answered no row in common").
				Hint("run both on the same input, with the same `sample` and `random`")
		}
	}
	for i, job := range jobs {
		status, err := job.Status()
		if err != nil {
			return err
		}
		scored := ScoredJob{
			Path: job.Path, Answered: status.Answered, Failed: status.Failed,
			InputTokens: status.InputTokens, OutputTokens: status.OutputTokens,
			Cost: status.Spent, Priced: status.Priced || status.Spent > 0,
		}
		if s.Truth != "" {
			scored.Accuracy = new(c.accuracy[i].Result(shownConfusions))
		}
		s.Jobs = append(s.Jobs, scored)
	}
	if s.Truth == "" {
		return nil
	}
	s.NoTruth = c.noTruth
	rows := s.Jobs[0].Accuracy.Rows
	if rows == 0 {
		return invalidf("no row has both an answer and a value in %.60q", s.Truth)
	}
	if second != nil {
		s.Difference = new(score.Difference(c.onlyRight[0], c.onlyRight[1], rows))
	}
	return nil
}

// answerColumn returns the index of a field among the results' cells. A field goes by its own name, also where the
// input has taken that and the results call it sluice_name.
func (j *Job) answerColumn(name string) (int, error) {
	layout := j.description.Layout
	if layout.Embedding {
		return 0, invalidf("%s holds embeddings, which are no labels", j.Path)
	}
	all := layout.Names()
	names, columns := []string{"output"}, []int{len(layout.Input)}
	for i, f := range layout.Fields {
		names, columns = append(names, f.Name), append(columns, layout.FieldColumn(i))
	}
	if name == "" && len(layout.Fields) <= 1 {
		return columns[len(columns)-1], nil
	}
	if name == "" {
		return 0, invalidf("%s has the fields %s; choose one with `field`", j.Path, table.List(names[1:]))
	}
	if i := table.Match(names[1:], name); i >= 0 {
		return columns[1+i], nil
	}
	if i := table.Match(names, name); i >= 0 {
		return columns[i], nil
	}
	if i := table.Match(all, name); slices.Contains(columns, i) {
		return i, nil
	}
	return 0, invalidf("%s has no field %.60q; its answers are in %s", j.Path, name, table.List(names))
}

// eachAnswer calls use with the cells of each answered row.
func (j *Job) eachAnswer(use func([]table.Cell)) error {
	var cells []table.Cell
	for r, err := range j.job.Results() {
		if err != nil {
			return err
		}
		if r.State != engine.Answered {
			continue
		}
		cells, err = j.description.Cells(cells, r)
		if err != nil {
			return err
		}
		use(cells)
	}
	return nil
}

// compare calls use with each row that both jobs have answered, and the other's answer to it. Rows are the same if
// they have the same key or, without one, the same values in all the columns that the inputs share.
func (j *Job) compare(other *Job, field string, use func(cells []table.Cell, other table.Cell)) error {
	column, err := other.answerColumn(field)
	if err != nil {
		return err
	}
	shared := j.description.Input
	if key := j.description.Key; key != "" && table.Match(other.description.Input, key) >= 0 {
		shared = []string{key}
	}
	var ours, theirs []int
	for _, name := range shared {
		if i := table.Match(other.description.Input, name); i >= 0 {
			ours, theirs = append(ours, slices.Index(j.description.Input, name)), append(theirs, i)
		}
	}
	if len(ours) == 0 {
		return invalidf("the inputs of the two jobs have no column in common")
	}

	answers := map[rowHash][]table.Cell{}
	err = other.eachAnswer(func(cells []table.Cell) {
		hash := hashRow(cells, theirs)
		answers[hash] = append(answers[hash], table.Cell{Kind: cells[column].Kind, Value: strings.Clone(cells[column].Value)})
	})
	if err != nil {
		return err
	}
	return j.eachAnswer(func(cells []table.Cell) {
		hash := hashRow(cells, ours)
		if waiting := answers[hash]; len(waiting) > 0 {
			use(cells, waiting[0])
			answers[hash] = waiting[1:]
		}
	})
}

type rowHash [16]byte

func hashRow(cells []table.Cell, columns []int) rowHash {
	var values []byte
	for _, i := range columns {
		values = fmt.Appendf(values, "%d %s", len(cells[i].Value), cells[i].Value)
	}
	sum := sha256.Sum256(values)
	return rowHash(sum[:])
}
