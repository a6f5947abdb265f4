package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// A status is what the page shows. Histories have one sample a second.
type status struct {
	Samples  int              `json:"samples"` // in a full history
	Guarded  bool             `json:"guarded"` // by an access token
	Routes   []routeStatus    `json:"routes"`
	Accounts []*accountStatus `json:"accounts"`
}

type routeStatus struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

type accountStatus struct {
	Name   string         `json:"name"`
	Limits []limitStatus  `json:"limits,omitempty"` // on all its models together
	Models []*modelStatus `json:"models"`
}

type modelStatus struct {
	Name     string        `json:"name"`
	Cause    sluice.Cause  `json:"cause"`
	Sentence string        `json:"sentence"`
	Waiting  int           `json:"waiting"`
	InFlight int           `json:"in_flight"`
	Limits   []limitStatus `json:"limits,omitempty"`
	History  trace[point]  `json:"history,omitempty"`
}

type limitStatus struct {
	Name     string         `json:"name"`
	Source   sluice.Source  `json:"source"`
	PerUser  bool           `json:"per_user,omitempty"`
	Unit     string         `json:"unit"`
	Rate     float64        `json:"rate,omitempty"` // a second
	Used     float64        `json:"used"`
	Capacity float64        `json:"capacity"`
	History  trace[percent] `json:"history,omitempty"`
}

func (s *Server) status() status {
	routes := make([]routeStatus, len(s.config.Upstreams))
	for i, u := range s.config.Upstreams {
		routes[i] = routeStatus{u.Name, u.Address()}
	}
	return status{keptSamples, s.config.Token != "", routes, s.monitor.accounts()}
}

func (m *monitor) accounts() []*accountStatus {
	snapshots := m.snapshots()
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.surveyLocked(snapshots)

	list := []*accountStatus{}
	accounts, models := map[string]*accountStatus{}, map[seriesKey]*modelStatus{}
	for _, key := range slices.SortedFunc(maps.Keys(m.series), compareKeys) {
		account := accounts[key.account]
		if account == nil {
			account = &accountStatus{Name: key.account}
			accounts[key.account], list = account, append(list, account)
		}
		load := now.loads[key]
		models[key] = &modelStatus{
			Name: key.model, Cause: load.hold.Cause, Sentence: load.sentence(),
			Waiting: load.waiting, InFlight: load.inFlight, History: m.series[key].history,
		}
		account.Models = append(account.Models, models[key])
	}
	for _, l := range now.limits {
		limits := &accounts[l.account].Limits
		if l.model != "" {
			limits = &models[l.seriesKey].Limits
		}
		*limits = append(*limits, l.status(m.use[l.limitKey]))
	}
	return list
}

func compareKeys(a, b seriesKey) int {
	return cmp.Or(cmp.Compare(a.account, b.account), cmp.Compare(a.model, b.model))
}

func (l limitState) status(history trace[percent]) limitStatus {
	s := limitStatus{
		Name: describe(l.Limit), Source: l.source, PerUser: l.Limit.PerUser, Unit: l.unit.String(),
		Used: l.used(), Capacity: l.capacity(), History: history,
	}
	if l.per > 0 && l.per <= time.Minute { // a longer quota is meant to be spent in bursts
		s.Rate = float64(l.Limit.N) / l.per.Seconds()
	}
	return s
}

// describe names a limit as providers do: with its unit, and with no word of
// a burst that equals the limit.
func describe(l sluice.Limit) string {
	if l.Model = ""; l.Burst == l.N {
		l.Burst = 0
	}
	if l.Unit == sluice.Requests {
		return strings.Replace(l.String(), "/", " requests/", 1)
	}
	return l.String()
}

// sentence says what holds a model's calls back.
func (l load) sentence() string {
	subject := fmt.Sprintf("%d calls are waiting", l.waiting)
	switch l.waiting {
	case 0:
		subject = "A new call would wait"
	case 1:
		subject = "1 call is waiting"
	}
	hold := l.hold
	switch hold.Cause {
	case sluice.NotHeld:
		return "Nothing holds calls back."
	case sluice.AtLimit:
		text := subject + " for room under the limit of " + describe(hold.Limit)
		if hold.Wait >= 5*time.Second { // at a steady pace it would only flicker
			text += fmt.Sprintf("; the next goes in %v", hold.Wait.Round(time.Second))
		}
		return text + "."
	default:
		hold.Limit.Model = ""
		return fmt.Sprintf("%s: %v.", subject, hold)
	}
}
