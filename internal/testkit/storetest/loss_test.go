package storetest

import (
	"testing"

	"github.com/sluice/sluice"
)

func TestSpendOutlivesALogThatANewcomerStarts(t *testing.T) {
	b := fileBackend(t)
	l := b.limiter("10/d")
	l.wantRoom(sluice.Request{}, 10)
	b.wipe()
	b.limiter("10/d").sync()
	l.sync()
	l.wantRoom(sluice.Request{}, 0)
}

func TestSpendOutlivesALogThatAnIdleLimiterRestores(t *testing.T) {
	b := fileBackend(t)
	idle, busy := b.limiter("10/d"), b.limiter("10/d")
	idle.sync()
	busy.wantRoom(sluice.Request{}, 10)
	b.wipe()
	idle.sync()
	busy.sync()
	busy.wantRoom(sluice.Request{}, 0)
}

func TestAllowIsNotRefusedForBeingUnknown(t *testing.T) {
	b := fileBackend(t)
	l := b.limiter("10/d")
	l.sync()
	b.wipe()
	b.limiter("10/d").sync()
	l.wantRoom(sluice.Request{}, 10)
}
