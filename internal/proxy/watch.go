package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

const (
	// listPeriod is how often the store's accounts are listed while someone looks. It may take a scan of Redis.
	listPeriod = 5 * time.Second
	// activeWithin is as long as a limiter is listed among an account's members after it was last heard.
	activeWithin = time.Minute
	// storePatience bounds how long the page waits for the store.
	storePatience = 2 * time.Second
	// maxWatched is how many accounts the page reads from the store.
	maxWatched = 32
)

// ProcessName is the name under which the others who share a store see this proxy.
var ProcessName = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("proxy on %s (pid %d)", host, os.Getpid())
})

// A listedStore knows which of its accounts are in use.
type listedStore interface {
	sluice.Store
	ActiveAccounts(ctx context.Context, within time.Duration) ([]string, error)
}

// A watcher reads the accounts for which the proxy has had no call: those of other processes, and those that were
// spent before it started. It works only when the page or the metrics ask.
type watcher struct {
	mu       sync.Mutex
	store    listedStore // It is nil if there is none, and after close.
	listedAt time.Time
	err      error                      // It says why the store could not be reached then.
	limiters map[string]*sluice.Limiter // It is nil until the store has been reached.
}

// snapshots describes the accounts at the upstreams that have news, except those that are known already.
func (w *watcher) snapshots(upstreams []Upstream, known []sluice.Snapshot) (snapshots []sluice.Snapshot, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isWanted := func(account string) bool {
		host, _, _ := strings.Cut(account, "/")
		return slices.ContainsFunc(upstreams, func(u Upstream) bool { return u.Host() == host }) &&
			!slices.ContainsFunc(known, func(s sluice.Snapshot) bool { return s.Account == account })
	}
	if w.store != nil && time.Since(w.listedAt) >= listPeriod {
		w.err = w.listLocked(isWanted)
		w.listedAt = time.Now()
	}
	for account, limiter := range w.limiters {
		if snapshot := limiter.Snapshot(); isWanted(account) && hasNews(snapshot) {
			snapshots = append(snapshots, snapshot)
			continue
		}
		go limiter.Close() // That may wait for the store.
		delete(w.limiters, account)
	}
	return snapshots, w.err
}

// hasNews reports an account that another process uses, or in which a pause or a spend will last.
func hasNews(s sluice.Snapshot) bool {
	isOther := func(m sluice.MemberStatus) bool { return !m.Self && m.Name != ProcessName() }
	return slices.ContainsFunc(s.Members, isOther) ||
		slices.ContainsFunc(s.Limits, func(l sluice.LimitStatus) bool { return l.Reset > activeWithin }) ||
		slices.ContainsFunc(s.Models, func(m sluice.ModelStatus) bool { return m.Hold.Wait > 0 })
}

// listLocked starts to watch the accounts that are in use or, the first time, all that are stored. It fails only if
// the store answers no read, since one that is slow to list or has a damaged account still serves calls.
func (w *watcher) listLocked(isWanted func(account string) bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	_, err := w.store.Append(ctx, "status-page", sluice.Write{}) // With no record, this only reads.
	if err != nil {
		return err
	}
	within := activeWithin
	if w.limiters == nil {
		w.limiters, within = map[string]*sluice.Limiter{}, math.MaxInt64
	}
	accounts, _ := w.store.ActiveAccounts(ctx, within)
	for _, account := range accounts {
		if w.limiters[account] != nil || !isWanted(account) || len(w.limiters) >= maxWatched {
			continue
		}
		// With no limits and no calls, a limiter writes nothing. One that cannot read has no news, and is closed.
		config := sluice.Config{Store: w.store, Account: account, Adaptive: true, Logger: slog.New(slog.DiscardHandler)}
		if limiter, err := sluice.New(config); err == nil {
			w.limiters[account] = limiter
			_ = limiter.Sync(ctx)
		}
	}
	return nil
}

func (w *watcher) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, limiter := range w.limiters {
		limiter.Close()
	}
	w.store, w.limiters = nil, nil
}
