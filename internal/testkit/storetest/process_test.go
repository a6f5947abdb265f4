package storetest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestProcesses(t *testing.T) {
	t.Parallel()
	conform(t, sharedBackends, map[string]func(*testing.T, backend){
		"TheSurvivorTakesAll":           theSurvivorTakesAll,
		"AKilledOneLeavesNoSlot":        aKilledOneLeavesNoSlot,
		"AKilledOneLeavesAWorkingStore": aKilledOneLeavesAWorkingStore,
	})
}

// A fleet is three workers that compete for perSecond calls a second. A daily
// limit, which they never reach, counts all that the store has booked.
type fleet struct {
	backend
	workers []*worker
}

const (
	perSecond  = 30
	rateLimit  = "3000 tokens/s"
	dailyLimit = "100000000/d"
)

// startFleet returns once each worker has had a turn.
func startFleet(t *testing.T, place string) fleet {
	c := fleet{backend: backend{t: t, place: place}}
	for range 3 {
		c.workers = append(c.workers, startWorker(t, spend, place, rateLimit, dailyLimit))
	}
	c.awaitEach()
	return c
}

func (c fleet) awaitEach() {
	c.t.Helper()
	since := time.Now().UnixNano()
	for _, w := range c.workers {
		testserver.Eventually(c.t, "each worker to have a turn", func() bool {
			return slices.ContainsFunc(w.grants(), func(g grant) bool { return g.from > since })
		})
	}
}

func (c fleet) grants() (all []grant) {
	for _, w := range c.workers {
		all = append(all, w.grants()...)
	}
	return all
}

func (c fleet) awaitLog(text string) {
	c.t.Helper()
	for _, w := range c.workers {
		testserver.Eventually(c.t, "each worker to log "+text, func() bool { return strings.Contains(w.log.String(), text) })
	}
}

// awaitFullWindow returns once more calls were admitted than one window holds,
// which shows that the limit frees up again. The benchmarks measure how soon.
func (c fleet) awaitFullWindow() {
	c.t.Helper()
	want := len(c.grants()) + perSecond + 1
	testserver.Eventually(c.t, "more calls", func() bool { return len(c.grants()) >= want })
}

// finish stops the workers and checks that no second held too many calls and
// that the store booked them all, but for as many as it may have lost.
func (c fleet) finish(mayLose int) {
	c.t.Helper()
	for _, w := range c.workers {
		w.Kill()
	}
	grants, fullest := c.grants(), 0
	for _, first := range grants {
		n := 0
		for _, g := range grants {
			if g.from >= first.from && g.to < first.from+int64(time.Second-time.Millisecond) {
				n++
			}
		}
		fullest = max(fullest, n)
	}
	if fullest > perSecond+mayLose {
		c.t.Errorf("the fullest second held %d calls, want at most %d", fullest, perSecond)
	}
	// A worker may be killed between a grant and its report.
	if booked := c.booked(); booked < len(grants)-mayLose || booked > len(grants)+len(c.workers) {
		c.t.Errorf("the store booked %d calls, want %d", booked, len(grants))
	}
}

func (b backend) booked() int {
	l := b.limiter(dailyLimit)
	l.sync()
	limits := l.Snapshot().Limits
	daily := limits[slices.IndexFunc(limits, func(s sluice.LimitStatus) bool { return s.Limit.Per == 24*time.Hour })]
	return daily.Limit.N - daily.Remaining
}

func theSurvivorTakesAll(t *testing.T, b backend) {
	c := startFleet(t, b.place)
	c.awaitFullWindow()
	c.workers[0].Kill()
	c.workers[1].Kill()
	c.awaitFullWindow()
	c.finish(0)
}

func aKilledOneLeavesNoSlot(t *testing.T, b backend) {
	w := startWorker(t, hoard, b.place, "2 concurrent")
	testserver.Eventually(t, "both slots to be taken", func() bool { return len(w.grants()) == 2 })
	l, granted := b.limiter("2 concurrent"), make(chan *sluice.Permit, 2)
	l.queue(sluice.Request{}, granted)
	l.queue(sluice.Request{}, granted)
	if len(granted) > 0 {
		t.Fatal("a live process lost its slot")
	}
	w.Kill()
	receive(t, granted)
	receive(t, granted)
}

// Workers that nothing holds back spend most of their time in the store, so
// that is where they die.
func aKilledOneLeavesAWorkingStore(t *testing.T, b backend) {
	const kills = 12
	made := 0
	for range kills / 2 {
		c := fleet{b, []*worker{startWorker(t, spend, b.place, dailyLimit), startWorker(t, spend, b.place, dailyLimit)}}
		c.awaitEach()
		for _, w := range c.workers {
			w.Kill()
		}
		made += len(c.grants())
	}
	if booked := b.booked(); booked < made || booked > made+kills {
		t.Errorf("the store booked %d calls, want %d", booked, made)
	}
}

func TestRedisFreezes(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	c := startFleet(t, server.URL)
	thaw := server.Freeze(t)
	c.awaitLog("cannot be reached")
	c.awaitLog(server.Addr)
	before := len(c.grants())
	time.Sleep(time.Second)
	if len(c.grants()) > before {
		t.Error("calls were admitted while Redis was frozen")
	}
	thaw()
	c.awaitLog("store is back")
	c.awaitFullWindow()
	c.finish(0)
}

func TestRedisRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, "--requirepass", "secret")
	c := startFleet(t, "redis://:secret@"+server.Addr)
	server.Do("SCRIPT", "FLUSH")
	c.awaitFullWindow()
	// Whoever restores the log knows of all calls up to its own last one.
	since := time.Now().UnixNano()
	c.awaitEach()
	server.Stop()
	c.awaitLog("cannot be reached")
	unheard := len(slices.DeleteFunc(c.grants(), func(g grant) bool { return g.to < since }))
	time.Sleep(time.Second)
	server.Start()
	c.awaitLog("store is back")
	c.awaitFullWindow()
	c.finish(unheard)
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	c := startFleet(t, testserver.StartCluster(t)[0].URL)
	c.awaitFullWindow()
	c.finish(0)
}

func TestSentinelFailsOverUnderLoad(t *testing.T) {
	t.Parallel()
	primary := testserver.StartRedis(t)
	primary.StartReplica()
	c := startFleet(t, primary.StartSentinel().URL+"?master_set=main")
	c.awaitFullWindow()
	primary.Stop()
	c.awaitLog("store is back")
	c.awaitFullWindow()
	c.finish(len(c.workers)) // The replica may lack each worker's last record.
}
