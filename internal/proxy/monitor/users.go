package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/send"
)

const (
	// userSlotSeconds makes a tally of users span five minutes.
	userSlotSeconds = 30
	// maxUsers bounds the memory for users at about 10 MB. Further ones are counted together.
	maxUsers = 20_000
	// shownUsers is how many of an account's busiest users the page lists.
	shownUsers = 6
)

type userKey struct {
	account  string
	Name     string `json:"name"`
	Tier     string `json:"tier"`
	Priority int    `json:"priority"`
}

type spend struct{ calls, tokens tally }

type userStatus struct {
	userKey
	Calls  int `json:"calls"`
	Tokens int `json:"tokens"`
	Others int `json:"others,omitempty"` // how many users it stands for
}

// userCounts says who has sent calls through this proxy lately.
type userCounts map[userKey]*spend

func (u userCounts) add(now time.Time, account string, e send.Event) {
	key := userKey{account, e.Request.User, e.Request.Tier, e.Request.Priority}
	if u[key] == nil && len(u) >= maxUsers {
		key = userKey{account: account, Name: otherLabel}
	}
	if u[key] == nil {
		u[key] = &spend{}
	}
	slot := now.Unix() / userSlotSeconds
	u[key].calls.add(slot, 1)
	u[key].tokens.add(slot, e.Usage.Input+e.Usage.Output)
}

func (u userCounts) forget(now time.Time) {
	slot := now.Unix() / userSlotSeconds
	maps.DeleteFunc(u, func(_ userKey, s *spend) bool { return s.calls.sum(slot) == 0 })
}

// byAccount lists all users, in no order.
func (u userCounts) byAccount(now time.Time) map[string][]userStatus {
	lists, slot := map[string][]userStatus{}, now.Unix()/userSlotSeconds
	for key, s := range u {
		lists[key.account] = append(lists[key.account], userStatus{key, s.calls.sum(slot), s.tokens.sum(slot), 0})
	}
	return lists
}

// busiest keeps the users who spent most, and adds up the rest.
func busiest(users []userStatus) []userStatus {
	slices.SortFunc(users, func(a, b userStatus) int {
		return cmp.Or(cmp.Compare(b.Tokens, a.Tokens), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name))
	})
	if len(users) <= shownUsers+1 {
		return users
	}
	var rest userStatus
	for _, user := range users[shownUsers:] {
		rest.Others++
		rest.Calls += user.Calls
		rest.Tokens += user.Tokens
	}
	return append(users[:shownUsers], rest)
}
