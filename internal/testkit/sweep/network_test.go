package sweep

import (
	"bytes"
	"context"
	"fmt"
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
	// noise is the share of calls that a gateway refuses at random, from the row noiseFrom on.
	// During bursts it refuses all.
	noise     float64
	noiseFrom int
	bursts    spells
	// retryAfter is the wait that the gateway's refusals ask for, if any.
	retryAfter time.Duration
	// Calls that leave during stalls arrive together when the stall ends.
	stalls spells
	// slowShare of the calls wait for up to slowest for their connection.
	slowShare float64
	slowest   time.Duration

	mu   sync.Mutex
	rows map[uint64]*row
}

// A row is what the network knows of one body.
type row struct {
	// place counts the bodies that were sent before it. Of its sends, strays were refused by the gateway.
	place, sends, strays int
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
	rng, row := n.draws(body)
	trace := httptrace.ContextClientTrace(req.Context())
	trace.GetConn(req.Host)
	slow := rng.Float64() < n.slowShare
	if slow {
		time.Sleep(time.Duration(rng.Int64N(int64(n.slowest))))
	}
	trace.GotConn(httptrace.GotConnInfo{Reused: !slow})
	trace.WroteRequest(httptrace.WroteRequestInfo{})
	time.Sleep(n.stalls.left(time.Since(n.start)) + 1 + time.Duration(rng.Int64N(int64(n.jitter))))

	if rng.Float64() < n.noise && row.place >= n.noiseFrom || n.bursts.left(time.Since(n.start)) > 0 {
		row.strays++
		return n.refusal(), nil
	}
	arrived := req.WithContext(context.Background()) // The provider must not report the call as written again.
	arrived.Body = io.NopCloser(bytes.NewReader(body))
	return n.provider.RoundTrip(arrived)
}

// draws returns the random numbers for one sending of a body, and the body's row.
func (n *network) draws(body []byte) (*rand.Rand, *row) {
	hash := fnv.New64a()
	hash.Write(body)
	key := hash.Sum64()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rows[key] == nil {
		n.rows[key] = &row{place: len(n.rows)}
	}
	r := n.rows[key]
	r.sends++
	return rand.New(rand.NewPCG(n.seed+uint64(r.sends), key)), r
}

// overtime is how much longer an ideal client takes, since even it must sit out the waits that its last rows are
// asked for.
func (n *network) overtime(ideal time.Duration) (longest time.Duration) {
	for _, r := range n.rows {
		left := ideal * time.Duration(len(n.rows)-r.place) / time.Duration(len(n.rows))
		longest = max(longest, time.Duration(r.strays)*n.retryAfter-left)
	}
	return longest
}

func (n *network) refusal() *http.Response {
	header := http.Header{}
	if n.retryAfter > 0 {
		header.Set("Retry-After", fmt.Sprint(n.retryAfter.Seconds()))
	}
	return &http.Response{
		StatusCode: http.StatusTooManyRequests, Header: header, ContentLength: -1,
		Body: io.NopCloser(strings.NewReader("Too Many Requests")),
	}
}
