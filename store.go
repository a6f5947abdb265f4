package sluice

import "github.com/sluice/sluice/internal/limiter"

// A Store lets limiters in several processes share one quota. Packages
// filestore and redisstore provide the two that most programs need.
//
// Programs should only pass a Store along, and call its method Accounts(ctx),
// which lists the accounts that it holds. The rest is the protocol between a
// limiter and its store, and may change in any release.
type Store = limiter.Store

type (
	// A Position is a place in a log. Like the other types here, it is part of the protocol of a [Store].
	Position = limiter.Position
	// A Write is what a limiter sends to a store.
	Write = limiter.Write
	// A Tail is what a store replies.
	Tail = limiter.Tail
	// A Record is one entry of a log.
	Record = limiter.Record
)
