package learn

import (
	"math"

	"github.com/sluice/sluice/internal/limiter/quota"
)

// A mean is the plain mean of its first samples, and then follows about the last [memory] of them.
type mean struct{ Value, Samples float64 }

func (m *mean) add(sample float64) {
	m.Samples++
	m.Value += (sample - m.Value) / min(m.Samples, memory)
}

// An estimator corrects the estimates of a model's input, and predicts its output.
type estimator struct {
	Guessed, Counted, Output mean
	// Variance is that of a corrected estimate.
	Variance mean
}

func (e *estimator) input(guess int64) int64 {
	if e.Guessed.Value == 0 {
		return guess
	}
	return int64(math.Round(float64(guess) * e.Counted.Value / e.Guessed.Value))
}

// output is the expected length of an answer with the given cap, which is zero if there is none.
func (e *estimator) output(outputCap int64) int64 {
	expected := int64(math.Round(e.Output.Value))
	if e.Output.Samples == 0 {
		expected = firstOutput
	}
	if outputCap > 0 {
		return min(expected, outputCap)
	}
	return expected
}

// doubt is by how much the estimates of some calls, which total input, may be off: the
// bias that so few samples leave, and some standard deviations of the scatter.
func (e *estimator) doubt(calls, input int64) float64 {
	bias := 1 / (deviations + min(e.Guessed.Samples, memory))
	return float64(input)*bias + deviations*math.Sqrt(e.Variance.Value*float64(calls))
}

func (e *estimator) learn(c *quota.Call, u quota.Usage) {
	guess := float64(c.Input)
	if guess > 0 && u.Input > 0 {
		counted := min(max(float64(u.Input), guess/maxRescale), guess*maxRescale)
		miss := counted - float64(e.input(c.Input))
		e.Variance.add(miss * miss)
		e.Guessed.add(guess)
		e.Counted.add(counted)
	}
	e.Output.add(float64(min(u.Output, max(c.Output, maxOutput))))
}
