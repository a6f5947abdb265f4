package buy

import (
	"cmp"
	"math"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
)

const (
	// firstEmbedTexts is how many texts the first calls for embeddings have. Each success multiplies it by growth.
	firstEmbedTexts = 64
	growth          = 4
	// maxVectorBytes bounds the vectors of one call, so that its reply stays a modest part of the job's memory.
	maxVectorBytes = 12 << 20
	// maxPackTokens bounds the rows of a pack. It fits any present context, and packing gains nothing on long rows.
	maxPackTokens = 32_000
	// firstPatience is how many calls of the largest good size succeed before a size that failed is tried again.
	firstPatience = 16
)

// A grouper finds the largest number of items that a call may have, by a search between the largest size that
// worked and the smallest that did not.
type grouper struct {
	size int
	// good is the largest size that has worked, and bad the smallest that has failed, or 0.
	good, bad int
	// wins counts the successes since the search closed, and patience how many reopen it.
	wins, patience int
	// density is the tokens that the provider counts for each that is estimated. It is at least 1.
	density float64
	// rowTokens is the recent size of a row.
	rowTokens float64
}

func (g *grouper) noteRow(tokens int) {
	const weight = 64 // The size follows about the last so many rows.
	g.rowTokens = cmp.Or(g.rowTokens, float64(tokens))
	g.rowTokens += (float64(tokens) - g.rowTokens) / weight
}

// noteCount learns from the provider's count of a call's tokens, and reports whether calls should now be smaller.
// Denser text shows at once, and is forgotten slowly.
func (g *grouper) noteCount(estimated, counted int) bool {
	const memory, noticeable = 0.95, 1.1
	if counted == 0 || estimated == 0 {
		return false
	}
	before := g.density
	// No token is shorter than a byte, so a higher count is made up.
	seen := min(float64(counted)/float64(estimated), bytesPerToken)
	g.density = max(seen, memory*before, 1)
	return g.density > noticeable*before
}

func newGrouper(kind task.Kind) grouper {
	if kind == task.Embedding {
		return grouper{size: firstEmbedTexts, patience: firstPatience, density: 1}
	}
	return grouper{size: pack.MaxSize, patience: firstPatience, density: 1}
}

func (g *grouper) succeeded(n int) {
	g.good = max(g.good, n)
	if n >= g.bad {
		g.bad = 0
	}
	switch {
	case n < g.size:
	case g.bad == 0:
		g.size = growth * n
	case g.bad-g.good > 1+g.good/8:
		g.size = (g.good + g.bad) / 2
	default:
		g.wins++
		if g.wins >= g.patience {
			g.size, g.bad, g.wins, g.patience = g.bad, 0, 0, 2*g.patience
		}
	}
}

// failed notes a call that brought no answer. One of a size that has worked fails for one of its items.
func (g *grouper) failed(n int) {
	if n == 1 { // One bad item may be all that was wrong with the larger calls.
		g.size, g.bad = max(g.size, g.bad), 0
		return
	}
	if n <= g.good || g.bad > 0 && n >= g.bad {
		return
	}
	g.bad, g.size = n, max(g.good, n/2)
}

// Take implements [engine.Executor].
func (e *Executor) Take(ready []*engine.Item, activity engine.Activity) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.targets {
		t.quota.left = activity.Left
	}
	// Calls that wait for one target in particular must not keep the others idle.
	if activity.Waiting-int(e.diverted.Load()) >= min(max(leastWaiting, activity.InFlight), maxWaiting) {
		return 0
	}
	return e.take(ready, e.takeForSearch(ready[0].Key, activity), activity.Waiting+activity.InFlight)
}

// take returns how many of the ready items go into the next call, up to most, while so many calls are under way.
func (e *Executor) take(ready []*engine.Item, most, calls int) int {
	if most == 0 || !e.groups() {
		return min(most, 1)
	}
	items, tokens := e.groupBounds()
	most = min(most, items)
	n := 0
	for _, item := range ready {
		if h := decodeHint(item.Hint); len(h.Skip) > 0 {
			most = 1
		} else if h.Group > 0 {
			most = min(most, h.Group)
		}
		if n >= most {
			break
		}
		own, withAnswer := e.itemTokens(item)
		e.grouper.noteRow(own)
		tokens -= withAnswer
		if n > 0 && tokens < 0 {
			break
		}
		n++
	}
	n = max(n, 1)
	if n > 1 && e.Check.holds(n, calls) {
		return 0
	}
	return n
}

// groupBounds returns the most items and tokens for a call, which every target must be able to take.
func (e *Executor) groupBounds() (items, tokens int) {
	items, tokens = e.grouper.size, math.MaxInt32
	if e.packs() {
		items, tokens = min(items, e.packSize()), maxPackTokens
	} else if e.vectors.bytes > 0 {
		items = min(items, maxVectorBytes/e.vectors.bytes)
	}
	for _, t := range e.targets {
		room := t.quota.tokenRoom()
		if e.packs() {
			room -= t.shared(true)
		} else {
			mostTexts, mostTokens := t.usual().single.EmbedLimits()
			items, room = min(items, mostTexts), min(room, int(roomShare*float64(mostTokens)))
		}
		tokens = min(tokens, room)
	}
	return max(items, 1), int(float64(tokens) / e.grouper.density)
}

// itemTokens estimates what an item adds to a call, by itself and with its answer.
func (e *Executor) itemTokens(item *engine.Item) (own, withAnswer int) {
	values, err := e.Task.Values(item.Data)
	if err != nil { // The row goes alone, and is reported when it is sent.
		return 0, math.MaxInt32
	}
	if !e.packs() {
		own = len(e.Task.Text(values))/bytesPerToken + 1
		return own, own
	}
	bytes := 0
	for _, value := range values {
		bytes += len(value)
	}
	own = bytes / bytesPerToken
	return own, own + 2*pack.IDTokens + max(e.MaxTokens, e.targets[0].caps.lengths[forPack].usual.Output)
}
