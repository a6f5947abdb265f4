package sweep

import (
	"bytes"
	"context"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"
)

// A network carries calls to a provider, and disturbs them. What it does to a call depends only on the seed, the
// call's body and how often that was sent, so the order in which goroutines run changes nothing.
type network struct {
	provider http.RoundTripper
	start    time.Time
	seed     uint64

	// jitter is the longest that a call takes to arrive.
	jitter time.Duration
	// noise is the share of calls that a gateway refuses at random, once it has seen noiseFrom different ones.
	// During bursts it refuses all.
	noise     float64
	noiseFrom int
	bursts    spells
	// retryAfter, if set, is the header that the gateway's refusals have.
	retryAfter string
	// Calls that leave during stalls arrive together when the stall ends.
	stalls spells
	// slowShare of the calls wait for up to slowest for their connection.
	slowShare float64
	slowest   time.Duration

	mu    sync.Mutex
	sends map[uint64]uint64
}

// spells are spans of time that recur. Each is the end of a period.
type spells struct{ every, length time.Duration }

// left returns how much longer the spell lasts that is under way, or zero if there is none.
func (s spells) left(elapsed time.Duration) time.Duration {
	if s.every == 0 || elapsed%s.every < s.every-s.length {
		return 0
	}
	return s.every - elapsed%s.every
}

func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	rng, seen := n.draws(body)
	trace := httptrace.ContextClientTrace(req.Context())
	trace.GetConn(req.Host)
	slow := rng.Float64() < n.slowShare
	if slow {
		time.Sleep(time.Duration(rng.Int64N(int64(n.slowest))))
	}
	trace.GotConn(httptrace.GotConnInfo{Reused: !slow})
	trace.WroteRequest(httptrace.WroteRequestInfo{})
	time.Sleep(n.stalls.left(time.Since(n.start)) + 1 + time.Duration(rng.Int64N(int64(n.jitter))))

	if rng.Float64() < n.noise && seen > n.noiseFrom || n.bursts.left(time.Since(n.start)) > 0 {
		return n.refusal(), nil
	}
	arrived := req.WithContext(context.Background()) // The provider must not report the call as written again.
	arrived.Body = io.NopCloser(bytes.NewReader(body))
	return n.provider.RoundTrip(arrived)
}

// draws returns the random numbers for one sending of a body, and how many different bodies have been sent.
func (n *network) draws(body []byte) (rng *rand.Rand, seen int) {
	hash := fnv.New64a()
	hash.Write(body)
	key := hash.Sum64()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sends[key]++
	return rand.New(rand.NewPCG(n.seed+n.sends[key], key)), len(n.sends)
}

func (n *network) refusal() *http.Response {
	header := http.Header{}
	if n.retryAfter != "" {
		header.Set("Retry-After", n.retryAfter)
	}
	return &http.Response{
		StatusCode: http.StatusTooManyRequests, Header: header, ContentLength: -1,
		Body: io.NopCloser(strings.NewReader("Too Many Requests")),
	}
}
