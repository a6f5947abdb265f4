package send

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
)

const (
	// maxAccounts is how many accounts may be in use at once.
	maxAccounts = 100_000
	sweepEvery  = time.Minute
	// An account is dropped after this long without a call or a spend to remember.
	accountLife = 30 * time.Minute
)

// An account is one quota and what this process has seen of its provider.
type account struct {
	name    string
	limiter *sluice.Limiter
	calls   atomic.Int64
	used    atomic.Int64 // Unix time
	// reached is set once the address has answered.
	reached atomic.Bool
	// declares is set while the account has declared limits.
	declares atomic.Bool

	mu       sync.Mutex
	breakers map[string]*breaker
}

// breaker returns the circuit breaker of a model.
func (a *account) breaker(model string) *breaker {
	a.mu.Lock()
	defer a.mu.Unlock()
	b := a.breakers[model]
	if b == nil {
		if len(a.breakers) >= maxRemembered {
			clear(a.breakers)
		}
		b = new(breaker)
		a.breakers[model] = b
	}
	return b
}

type accounts struct {
	mu     sync.Mutex
	byName map[string]*account
	swept  time.Time
	closed bool
}

// enter returns the account for a call, which must exit it.
func (s *accounts) enter(config *Config, key provider.Account) (*account, error) {
	name := key.Name(config.Account)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, sluice.ErrClosed
	}
	a, err := s.open(config, name)
	if err != nil {
		return nil, err
	}
	a.calls.Add(1)
	return a, nil
}

func (a *account) exit() {
	a.used.Store(time.Now().Unix())
	a.calls.Add(-1)
}

func (s *accounts) open(config *Config, name string) (*account, error) {
	if a := s.byName[name]; a != nil {
		return a, nil
	}
	s.sweep(config)
	if len(s.byName) >= maxAccounts {
		return nil, sluice.ErrQueueFull
	}
	limiter, err := sluice.New(sluice.Config{
		Limits: config.Limits, Store: config.Store, Account: name, Name: config.Name, Adaptive: true,
		MaxWaiting: config.MaxWaiting, MaxWait: config.MaxWait, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	if s.byName == nil {
		s.byName = map[string]*account{}
	}
	a := &account{name: name, limiter: limiter, breakers: map[string]*breaker{}}
	a.declares.Store(len(config.Limits) > 0)
	s.byName[name] = a
	return a, nil
}

// setLimits changes config.Limits, which the mutex guards.
func (s *accounts) setLimits(config *Config, limits []sluice.Limit) error {
	if _, err := sluice.New(sluice.Config{Limits: limits}); err != nil { // There may be no account to check them.
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.byName {
		err := a.limiter.SetLimits(limits...)
		if err != nil {
			return err
		}
		a.declares.Store(len(limits) > 0)
	}
	config.Limits = limits
	return nil
}

// sweep drops the accounts that would be no different if opened again.
func (s *accounts) sweep(config *Config) {
	if time.Since(s.swept) < sweepEvery {
		return
	}
	s.swept = time.Now()
	for name, a := range s.byName {
		idle := a.calls.Load() == 0 && time.Since(time.Unix(a.used.Load(), 0)) > accountLife
		if idle && a.forgettable(config.Store != nil) {
			go a.limiter.Close() // it has nothing left to write
			delete(s.byName, name)
		}
	}
}

func (a *account) forgettable(stored bool) bool {
	s, idle := a.limiter.Snapshot(), time.Since(time.Unix(a.used.Load(), 0))
	spent := slices.ContainsFunc(s.Limits, func(l sluice.LimitStatus) bool {
		return idle.Seconds() < l.Limit.Per.Seconds()*max(1, float64(l.Limit.Burst)/float64(l.Limit.N))
	})
	paused := slices.ContainsFunc(s.Models, func(m sluice.ModelStatus) bool { return m.Hold.Wait > 0 })
	return s.InFlight == 0 && (stored || !spent && !paused)
}

func (s *accounts) list() []*account {
	s.mu.Lock()
	defer s.mu.Unlock()
	byName := func(a, b *account) int { return strings.Compare(a.name, b.name) }
	return slices.SortedFunc(maps.Values(s.byName), byName)
}

func (s *accounts) close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	all := s.list()
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	for i, a := range all {
		wg.Go(func() { errs[i] = a.limiter.Close() })
	}
	wg.Wait()
	return errors.Join(errs...)
}
