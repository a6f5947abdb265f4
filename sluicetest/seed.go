package sluicetest

import "time"

// Everything random is drawn from the seed and a key, with no generator's
// state, so the order in which goroutines run changes no call's draw.

// A purpose keeps draws on one key independent of each other.
type purpose uint64

const (
	forLatency purpose = iota + 1
	forOutput
	forJitter
	forFault
)

// hash is FNV-1a, mixed. It is the same in every process.
func hash(text string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(text) {
		h = (h ^ uint64(text[i])) * 1099511628211
	}
	return mix(h)
}

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (c *Config) draw(p purpose, key uint64) uint64 { return mix(mix(mix(c.Seed)+uint64(p)) ^ key) }

// between maps a draw to the range from lo to hi, both included.
func between[T ~int | ~int64](draw uint64, lo, hi T) T {
	if hi <= lo {
		return lo
	}
	return lo + T(draw%(uint64(hi-lo)+1))
}

func (c *Config) latency(prompt uint64) time.Duration {
	return between(c.draw(forLatency, prompt), c.MinLatency, c.MaxLatency)
}

func (c *Config) outputLength(prompt uint64) int {
	return between(c.draw(forOutput, prompt), max(c.MinOutput, labelTokens), c.MaxOutput)
}

func (c *Config) jitter(call uint64) time.Duration {
	return between(c.draw(forJitter, call), 0, c.Jitter)
}

// fault returns 0 for a call that suffers none.
func (c *Config) fault(call uint64) Fault {
	share := float64(c.draw(forFault, call)>>11) / (1 << 53)
	for f := ServerError; f <= HTML; f++ {
		if share -= c.Faults[f]; share < 0 {
			return f
		}
	}
	return 0
}
