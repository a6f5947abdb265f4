package send

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A queueingServer works on so many calls at once, and queues the rest. It goes on with abandoned calls.
type queueingServer struct {
	slots   chan struct{}
	service func() time.Duration
	timeout time.Duration

	mu                    sync.Mutex
	open, peak, calls     int
	timeouts, lastTimeout int
	work                  time.Duration
}

// serve reports whether the call was answered in time.
func (s *queueingServer) serve() bool {
	s.mu.Lock()
	s.calls++
	s.open++
	s.peak = max(s.peak, s.open)
	number, takes := s.calls, s.service()
	s.mu.Unlock()

	done := make(chan struct{})
	go func() {
		s.slots <- struct{}{}
		time.Sleep(takes)
		<-s.slots
		close(done)
	}()
	answered := true
	select {
	case <-done:
	case <-time.After(s.timeout):
		answered = false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	if answered {
		s.work += takes
	} else {
		s.timeouts++
		s.lastTimeout = max(s.lastTimeout, number)
	}
	return answered
}

// run gets so many answers, and returns the share of the server's throughput that this used.
func (s *queueingServer) run(c *Concurrency, answers int, quotaStated bool) float64 {
	start := time.Now()
	var wg sync.WaitGroup
	for range answers {
		slot, _ := c.acquire(context.Background())
		wg.Go(func() {
			for {
				slot.sent(time.Now())
				answered := s.serve()
				slot.returned(!answered, quotaStated)
				slot.release(answered)
				if answered {
					return
				}
				slot, _ = c.acquire(context.Background())
			}
		})
		synctest.Wait() // Calls reach the server in order, so a seed always gives the same run.
	}
	wg.Wait()
	share := s.work.Seconds() / float64(cap(s.slots)) / time.Since(start).Seconds()
	time.Sleep(24 * time.Hour) // Abandoned calls end.
	return share
}

// newServer returns a server whose answers take from 60% to 140% of mean.
func newServer(slots int, mean time.Duration, seed uint64) *queueingServer {
	rng := rand.New(rand.NewPCG(seed, uint64(slots)))
	return &queueingServer{
		slots: make(chan struct{}, slots), timeout: DefaultTimeout,
		service: func() time.Duration { return time.Duration((0.6 + 0.8*rng.Float64()) * float64(mean)) },
	}
}

func TestAnyQueueingServerIsFilledAndNotFlooded(t *testing.T) {
	for _, slots := range []int{1, 2, 3, 4, 8, 13, 32, 100, 300, 1000} {
		for _, mean := range []time.Duration{50 * time.Millisecond, 2 * time.Second, 2 * time.Minute} {
			t.Run(fmt.Sprint(slots, " slots of ", mean), func(t *testing.T) {
				for seed := range uint64(min(1+100/slots, 10)) {
					synctest.Test(t, func(t *testing.T) {
						s := newServer(slots, mean, seed+uint64(mean))
						share := s.run(NewConcurrency(DefaultTimeout, false), 100*slots, false)
						if share < 0.9 || s.lastTimeout > 16 || s.peak > max(32, 8*slots) {
							t.Errorf("seed %d: %.1f%% of the throughput, %d calls open, and call %d timed out",
								seed, 100*share, s.peak, s.lastTimeout)
						}
					})
				}
			})
		}
	}
}

// With exponential times, any one measurement can be far off, so the bound on throughput is for the mean.
func TestAnswersOfVeryDifferentLengthsSeldomMisleadTheSearch(t *testing.T) {
	const seeds = 20
	for _, slots := range []int{2, 16, 64} {
		var mean float64
		for seed := range uint64(seeds) {
			synctest.Test(t, func(t *testing.T) {
				s, rng := newServer(slots, 0, 0), rand.New(rand.NewPCG(seed, 1))
				s.service = func() time.Duration { return time.Duration(rng.ExpFloat64() * float64(time.Second)) }
				mean += s.run(NewConcurrency(DefaultTimeout, false), 200*slots, false) / seeds
				if s.peak > max(64, 12*slots) {
					t.Errorf("%d slots, seed %d: %d calls were open", slots, seed, s.peak)
				}
			})
		}
		if mean < 0.85 {
			t.Errorf("%d slots: %.1f%% of the throughput", slots, 100*mean)
		}
	}
}

func TestAGatewaysTimeoutsBringTheLimitDown(t *testing.T) {
	for _, quotaStated := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(2, 10*time.Second, 1)
			s.timeout = time.Minute
			share := s.run(NewConcurrency(DefaultTimeout, false), 1000, quotaStated)
			if share < 0.9 || s.timeouts > 50 {
				t.Errorf("quota stated %v: %.1f%% of the throughput, %d timeouts", quotaStated, 100*share, s.timeouts)
			}
		})
	}
}

func TestAStatedQuotaReachesThousandsInFourRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(10_000, 30*time.Second, 1)
		var reached atomic.Int64
		time.AfterFunc(4*30*time.Second, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			reached.Store(int64(s.open))
		})
		s.run(NewConcurrency(DefaultTimeout, false), 6000, true)
		if reached.Load() < 2000 {
			t.Errorf("%d calls were in flight", reached.Load())
		}
	})
}

func TestTheLimitGrowsOnlyWithValidAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewConcurrency(DefaultTimeout, false)
		for range 100 {
			slot, _ := c.acquire(t.Context())
			slot.sent(time.Now())
			time.Sleep(time.Second)
			slot.returned(false, true)
			slot.release(false)
		}
		if limit, _ := c.Limit(); limit != firstLimit {
			t.Errorf("the limit is %d", limit)
		}
	})
}

func TestAServerThatStopsAnsweringIsNotFlooded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewConcurrency(DefaultTimeout, false)
		newServer(100, 50*time.Millisecond, 1).run(c, 5000, false)
		limit, _ := c.Limit()
		ctx, cancel := context.WithTimeout(t.Context(), DefaultTimeout)
		defer cancel()
		var hung []*slot
		for {
			slot, err := c.acquire(ctx)
			if err != nil {
				break
			}
			slot.sent(time.Now())
			hung = append(hung, slot)
		}
		if more := len(hung) - limit; more < silentReclaim || more > 10*silentReclaim {
			t.Errorf("%d calls went beyond the limit of %d", more, limit)
		}
		for _, slot := range hung {
			slot.returned(true, false)
			slot.release(false)
		}
		if c.held != 0 {
			t.Errorf("%d slots are still held", c.held)
		}
	})
}

func TestAShortJobFillsAWideServer(t *testing.T) {
	const seeds = 100
	for _, slots := range []int{48, 64} {
		var shares []float64
		var peaks []int
		for seed := range uint64(seeds) {
			synctest.Test(t, func(*testing.T) {
				s, rng := newServer(slots, 0, 0), rand.New(rand.NewPCG(seed, 2))
				s.service = func() time.Duration { return time.Duration((0.1 + 1.8*rng.Float64()) * float64(time.Second)) }
				shares = append(shares, s.run(NewConcurrency(DefaultTimeout, false), 23*slots, false))
				peaks = append(peaks, s.peak)
			})
		}
		// The wait for the last answers costs any client 4%.
		slices.Sort(shares)
		slices.Sort(peaks)
		if peak := peaks[seeds-1-seeds/20]; shares[seeds/20] < 0.81 || peak > slots+200 {
			t.Errorf("%d slots: one job in twenty gets %.1f%% of the throughput, and %d calls are open",
				slots, 100*shares[seeds/20], peak)
		}
	}
}
