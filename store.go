package sluice

import "github.com/sluice/sluice/internal/limiter"

// A Store lets limiters in several processes share one quota. Packages
// filestore and redisstore provide the two that most programs need.
//
// Programs should only pass a Store along, and call its method Accounts(ctx),
// which lists the accounts that it holds. The rest is the protocol between a
// limiter and its store, and may change in any release.
type Store = limiter.Store

// These types are part of the protocol of a [Store].
type (
	Position = limiter.Position
	Write    = limiter.Write
	Tail     = limiter.Tail
	Record   = limiter.Record
)
