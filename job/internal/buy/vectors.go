package buy

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/engine"
)

const float32Bytes = 4

// A vectors keeps a job's embeddings at one size, since others could not be compared with them.
type vectors struct {
	// bytes is that size, once a vector has been seen.
	bytes int
	check func(vector string) error
	// unfit is what check has said of the first vector that the results could not hold.
	unfit error
}

func (v *vectors) note(vector string) {
	v.bytes = cmp.Or(v.bytes, len(vector))
	if v.unfit == nil {
		v.unfit = v.check(vector)
	}
}

// recall notes the first vector that a job has.
func (v *vectors) recall(job *engine.Job) error {
	for result, err := range job.Results() {
		if err != nil {
			return err
		}
		if result.Output != "" {
			v.note(result.Output)
			break
		}
	}
	return nil
}

// read returns the outcomes of a call for so many texts. Asked is the size that the request names, or 0.
func (v *vectors) read(all [][]byte, texts, asked int) ([]engine.Outcome, error) {
	if len(all) != texts {
		return nil, errors.New("the reply does not have one sound vector for each text, all of one size and none all zeros")
	}
	switch got := len(all[0]); {
	case asked > 0 && got != asked:
		return nil, fmt.Errorf("the vectors have %d dimensions, not the %d that `param` asks for",
			got/float32Bytes, asked/float32Bytes)
	case v.bytes > 0 && got != v.bytes:
		return nil, fmt.Errorf("the vectors have %d dimensions, and the job's others have %d",
			got/float32Bytes, v.bytes/float32Bytes)
	}
	outcomes := make([]engine.Outcome, len(all))
	for i, vector := range all {
		outcomes[i] = engine.Outcome{Answered: true, Output: string(vector)}
	}
	v.note(outcomes[0].Output)
	return outcomes, nil
}
