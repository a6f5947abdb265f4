package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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
		*limits = append(*limits, limitStatus{l.name(true), l.source, l.Limit.PerUser, l.used(), l.capacity(), m.use[l.limitKey]})
	}
	return list
}

func compareKeys(a, b seriesKey) int {
	return cmp.Or(cmp.Compare(a.account, b.account), cmp.Compare(a.model, b.model))
}

// sentence says what holds a model's calls back.
func (l load) sentence() string {
	hold := l.hold
	hold.Limit.Model = ""
	if hold.Cause == sluice.AtLimit && hold.Wait < 5*time.Second {
		hold.Wait = 0 // at a steady pace this only flickers
	}
	switch {
	case hold.Cause == sluice.NotHeld:
		return "Nothing holds calls back."
	case l.waiting == 0:
		return fmt.Sprintf("A new call would wait: %v.", hold)
	case l.waiting == 1:
		return fmt.Sprintf("1 call waits: %v.", hold)
	}
	return fmt.Sprintf("%d calls wait: %v.", l.waiting, hold)
}
