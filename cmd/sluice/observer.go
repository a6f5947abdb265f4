package main

import (
	"net/http"
	"slices"
	"sync"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
)

// An observer gathers what only a job's transport sees.
type observer struct {
	transport *sluicehttp.Transport

	mu sync.Mutex
	// refused counts calls that got a rate limit or an overload for a reply.
	refused int
	longest int // answer, in tokens
	models  map[string]bool
}

func newObserver(t *sluicehttp.Transport) *observer {
	return &observer{transport: t, models: map[string]bool{"": true}}
}

func (o *observer) observe(e sluicehttp.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if e.Sent && (e.Outcome == sluice.Throttled || e.Outcome == sluice.Overloaded || e.Status == http.StatusTooManyRequests) {
		o.refused++
	}
	o.longest, o.models[e.Model] = max(o.longest, e.Usage.Output), true
}

// quota leaves out the models that the job has not called.
func (o *observer) quota() []sluice.Snapshot {
	quota := o.transport.Snapshots()
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range quota {
		q := &quota[i]
		q.Limits = slices.DeleteFunc(ownLimits(q.Limits, o.transport.Limits), func(l sluice.LimitStatus) bool { return !o.models[l.Limit.Model] })
		q.Models = slices.DeleteFunc(q.Models, func(m sluice.ModelStatus) bool { return !o.models[m.Name] })
	}
	return quota
}

// ownLimits leaves out the limits that only other processes declared. They hold
// back no call of this one.
func ownLimits(limits []sluice.LimitStatus, declared []sluice.Limit) []sluice.LimitStatus {
	return slices.DeleteFunc(limits, func(l sluice.LimitStatus) bool {
		return l.Source == sluice.Declared && !slices.Contains(declared, l.Limit)
	})
}
