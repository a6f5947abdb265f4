package send_test

import (
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/sluicetest"
)

// A lockedDisk is hooks that let no call go between two moments.
type lockedDisk struct {
	from, until time.Time
	postponed   atomic.Int64
}

func (d *lockedDisk) Send() error {
	if time.Now().After(d.from) {
		time.Sleep(time.Until(d.until))
	}
	return nil
}

func (*lockedDisk) Landed(bool) {}

func (d *lockedDisk) Postpone() { d.postponed.Add(1) }

func TestCallsThatAreHeldUpAfterAdmissionKeepToTheQuota(t *testing.T) {
	const rate, callers, callsEach = 200, 400, 5
	const lockedAfter, lockedFor = 3 * time.Second, 3 * time.Second
	for name, c := range map[string]struct {
		burst    int
		declared bool
		refusals int // The learner may cost one, as it feels for a bucket's size.
	}{
		"a declared bucket": {rate, true, 0},
		"a declared window": {0, true, 0},
		"a learned bucket":  {rate, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				provider := sluicetest.New(sluicetest.Config{
					Dialect: sluicetest.OpenAI, MinLatency: 50 * time.Millisecond, MaxLatency: 100 * time.Millisecond,
					Limits: []sluicetest.Limit{{N: rate, Unit: sluice.Requests, Per: time.Second, Burst: c.burst}},
				})
				config := send.Config{Base: provider, WholeReplies: true, Logger: slog.New(slog.DiscardHandler)}
				if c.declared {
					config.Limits = []sluice.Limit{{N: rate, Per: time.Second, Burst: c.burst}}
				}
				sender := send.New(config)
				defer sender.Close()
				start := time.Now()
				disk := &lockedDisk{from: start.Add(lockedAfter), until: start.Add(lockedAfter + lockedFor)}
				var group sync.WaitGroup
				for range callers {
					group.Go(func() {
						for range callsEach {
							chat(t, sender, disk)
						}
					})
				}
				group.Wait()

				stats, took := provider.Stats(), time.Since(start)
				if stats.Served != callers*callsEach || stats.Refused > c.refusals || disk.postponed.Load() == 0 {
					t.Errorf("%d calls were postponed, and the provider counted %+v", disk.postponed.Load(), stats)
				}
				if most := callers*callsEach*time.Second/rate + lockedFor + time.Second/2; took > most {
					t.Errorf("the calls took %v, want at most %v", took, most)
				}
			})
		})
	}
}

func chat(t *testing.T, sender *send.Sender, hooks send.Hooks) {
	body := []byte(`{"model":"m","max_tokens":10,"messages":[{"role":"user","content":"Hello"}]}`)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://m.test/v1/chat/completions", nil)
	if err != nil {
		t.Error(err)
		return
	}
	request.Header.Set("Authorization", "Bearer key")
	call := &send.Call{
		Sender: sender, Request: request, Body: body, Info: provider.Inspect(request, body), Cost: sluice.Request{Model: "m"},
	}
	result, err := send.Do(t.Context(), hooks, call)
	if err != nil {
		t.Error(err)
		return
	}
	result.Done(true)
}
