package provider

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/sluice/sluice"
)

// A quota is a limit as the IETF RateLimit fields give it, in any draft.
// Figures that were not given are empty.
type quota struct {
	name, unit                      string
	limit, window, remaining, reset string
}

// ietfReadings returns what the RateLimit fields say.
func ietfReadings(h http.Header, now time.Time) []sluice.Reading {
	var all []sluice.Reading
	for _, q := range ietfQuotas(h) {
		r := sluice.Reading{Per: span(q.window, time.Second)}
		switch q.unit {
		case "", "requests":
		case "tokens":
			r.Unit = sluice.Tokens
		case "concurrent-requests":
			r.Unit, r.Per = sluice.InFlight, 0
		default:
			continue
		}
		if r.Per < time.Second && r.Unit != sluice.InFlight {
			r.Per, r.Assumed = time.Minute, true
		}
		if r, ok := complete(r, q.limit, q.remaining, plainReset(q.reset, h, now)); ok {
			all = append(all, r)
		}
	}
	return all
}

// ietfQuotas joins each policy with its current state. A state that has no policy stands alone.
func ietfQuotas(h http.Header) []quota {
	var quotas []quota
	for _, item := range items(h["Ratelimit-Policy"]) {
		q := quota{limit: param(item, "q"), window: param(item, "w"), unit: param(item, "qu")}
		if q.limit == "" { // before draft 08, the item is the limit itself
			q.limit = fmt.Sprint(item.Value)
		} else {
			q.name = fmt.Sprint(item.Value)
		}
		quotas = append(quotas, q)
	}
	for _, state := range ietfStates(h) {
		i := slices.IndexFunc(quotas, func(q quota) bool {
			return state.name != "" && q.name == state.name || state.name == "" && q.limit == state.limit
		})
		if i < 0 {
			quotas = append(quotas, state)
		} else {
			quotas[i].remaining, quotas[i].reset = state.remaining, state.reset
		}
	}
	return quotas
}

func ietfStates(h http.Header) []quota {
	var states []quota
	for _, item := range items(h["Ratelimit"]) { // from draft 08
		name := fmt.Sprint(item.Value)
		states = append(states, quota{name: name, remaining: param(item, "r"), reset: param(item, "t")})
	}
	if lines := h["Ratelimit"]; len(states) == 0 && short(lines) { // draft 07
		if d, err := httpsfv.UnmarshalDictionary(lines); err == nil {
			q := quota{limit: member(d, "limit"), remaining: member(d, "remaining"), reset: member(d, "reset")}
			states = append(states, q)
		}
	}
	if limits := items(h["Ratelimit-Limit"]); len(limits) > 0 { // up to draft 06
		q := quota{limit: fmt.Sprint(limits[0].Value)}
		q.remaining, q.reset = first(h, "Ratelimit-Remaining"), first(h, "Ratelimit-Reset")
		for _, policy := range limits { // the earliest drafts list the policies here
			if fmt.Sprint(policy.Value) == q.limit {
				q.window = cmp.Or(q.window, param(policy, "w"))
			}
		}
		states = append(states, q)
	}
	return states
}

// short reports whether a field is present and small enough to be worth parsing.
func short(lines []string) bool {
	size := 0
	for _, line := range lines {
		size += len(line) + 1
	}
	return size > 0 && size <= 2048
}

// items parses a structured list. A malformed one is ignored, as the drafts require.
func items(lines []string) []httpsfv.Item {
	if !short(lines) {
		return nil
	}
	list, err := httpsfv.UnmarshalList(lines)
	if err != nil {
		return nil
	}
	var all []httpsfv.Item
	for _, m := range list[:min(len(list), maxReadings)] {
		if item, ok := m.(httpsfv.Item); ok {
			all = append(all, item)
		}
	}
	return all
}

func param(item httpsfv.Item, name string) string {
	if v, ok := item.Params.Get(name); ok {
		return fmt.Sprint(v)
	}
	return ""
}

func member(d *httpsfv.Dictionary, name string) string {
	m, _ := d.Get(name)
	if item, ok := m.(httpsfv.Item); ok {
		return fmt.Sprint(item.Value)
	}
	return ""
}
