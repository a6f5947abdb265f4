package bench

import (
	"slices"

	"github.com/sluice/sluice/internal/testkit/sweep"
)

const model = sweep.Model

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
