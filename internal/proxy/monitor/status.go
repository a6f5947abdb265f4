package monitor

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// A status is what the page and the metrics show. Histories have one sample a second.
type status struct {
	Proxy
	// Findings are all that is worth the top line, in the order of rank.
	Findings []finding        `json:"findings"`
	Accounts []*accountStatus `json:"accounts,omitempty"`
	// Notices and Refusals are the proxy's own.
	Notices  []finding `json:"notices,omitempty"`
	Refusals []failure `json:"refusals,omitempty"`

	limits []limit
}

type accountStatus struct {
	Name      string        `json:"name"`
	Level     level         `json:"level"`
	Limits    []limit       `json:"limits,omitempty"` // on several models together
	Models    []modelStatus `json:"models"`
	Users     []userStatus  `json:"users,omitempty"`
	Processes []process     `json:"processes,omitempty"`
	Queue     []queue       `json:"queue,omitempty"`
}

type modelStatus struct {
	Name string `json:"name"`
	finding
	evidence
	counters
	Limits []limit `json:"limits,omitempty"`
}

// A process and a queue are as a snapshot has them, with words for what their calls wait for.
type process struct {
	sluice.MemberStatus
	For string `json:"for"`
}

type queue struct {
	sluice.QueueStatus
	For string `json:"for"`
}

// status reads the limiters and the store first, and sorts the users last, so that calls are not held up by the lock.
func (m *Monitor) status() status {
	snapshots := m.snapshots(maxSeries, dropAfter)
	result := status{Proxy: m.readProxy(snapshots)}
	snapshots = append(snapshots, result.Shared...)
	m.fill(&result, snapshots)
	for _, account := range result.Accounts {
		account.Users = busiest(account.Users)
		account.addSharing(snapshots)
	}
	return result
}

func (m *Monitor) fill(result *status, snapshots []sluice.Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.setLoadsLocked(now, snapshots)
	m.setSpentLocked(now, snapshots, result.Routes)
	own := m.own.evidence(now)
	result.Notices, result.Refusals = m.noticesLocked(result.StoreErr), own.Failures
	result.limits = m.limitsLocked(snapshots)
	findings := slices.Concat(result.Notices, own.failureFindings(0))

	users := m.users.byAccount(now)
	limits := map[seriesKey][]limit{}
	for _, l := range result.limits {
		limits[l.key.seriesKey] = append(limits[l.key.seriesKey], l)
	}
	keys := slices.SortedFunc(maps.Keys(m.series), func(a, b seriesKey) int {
		return cmp.Or(cmp.Compare(a.account, b.account), cmp.Compare(a.model, b.model))
	})
	var account *accountStatus
	for _, key := range keys {
		if account == nil || account.Name != key.account {
			account = &accountStatus{Name: key.account, Users: users[key.account], Limits: limits[seriesKey{key.account, ""}]}
			result.Accounts = append(result.Accounts, account)
		}
		model := m.series[key].status(now)
		if key.model != "" {
			model.Limits = limits[key]
		}
		if model.Level > levelOK {
			findings = append(findings, model.finding)
		}
		account.Models = append(account.Models, model)
		account.Level = max(account.Level, model.Level)
	}
	result.Findings = merge(findings)
}

// noticesLocked tells of the proxy's troubles that no call has to meet.
func (m *Monitor) noticesLocked(storeErr error) (notices []finding) {
	add := func(l level, headline, sentence string) {
		notices = append(notices, finding{Level: l, Headline: headline, Sentence: endSentence(sentence)})
	}
	if storeErr != nil {
		add(levelError, storeDownHeadline, "Calls wait until the store is back: "+storeErr.Error())
		notices[0].harmed = math.MaxInt32 // It stops every call.
	}
	if _, err := m.usageLog.state(); err != nil {
		add(levelError, "The usage log is not written", "Its lines wait in memory: "+err.Error())
	}
	if m.reloadErr != nil {
		add(levelWarning, reloadHeadline, "The old settings stay: "+m.reloadErr.Error())
	}
	if len(m.needRestart) > 0 {
		add(levelWarning, "A restart is needed", "Only a restart changes "+strings.Join(m.needRestart, ", "))
	}
	return notices
}

func (s *series) status(now time.Time) modelStatus {
	e := s.evidence(now)
	model := modelStatus{Name: s.model, finding: diagnose(e), evidence: e, counters: s.counters}
	model.Account, model.Model = s.account, s.model
	if e.idle >= charted { // It holds only zeros.
		model.History = nil
	}
	return model
}

// addSharing says which processes use the account, and who waits for it.
func (a *accountStatus) addSharing(snapshots []sluice.Snapshot) {
	i := slices.IndexFunc(snapshots, func(s sluice.Snapshot) bool { return label(s.Account) == a.Name })
	if i < 0 {
		return
	}
	for _, q := range snapshots[i].Queue {
		a.Queue = append(a.Queue, queue{q, waitsFor(q.Hold)})
	}
	for _, m := range snapshots[i].Members {
		a.Processes = append(a.Processes, process{m, waitsFor(m.Hold)})
	}
}
