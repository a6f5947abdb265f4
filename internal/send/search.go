package send

import (
	"math"
	"time"
)

const (
	// firstLimit is so low that even one slot with answers of two minutes serves them all within the timeout.
	firstLimit = 4
	// A declared limit shows that the user expects more, and a quota in an answer's headers that the server does.
	firstDeclaredLimit = 16
	firstStatedLimit   = 32
	// leastLimit keeps one call queued behind the one that is being served.
	leastLimit = 2
	// A queue as short as harmlessQueue bothers nobody, and covers the time that the job itself spends on a call.
	// So the limit never rests below that, up to harmlessLimit calls.
	harmlessQueue = 5 * time.Millisecond
	harmlessLimit = 128
	// maxLimit is more than any quota needs.
	maxLimit = 1 << 16

	// The limit is multiplied by these after a round without a queue. They reach a thousand calls in six rounds,
	// or in two under a stated quota.
	growth       = math.E
	statedGrowth = 8
	// The first step is quickGrowth if no answer has taken as long as quickAnswer.
	quickGrowth, quickAnswer = 8, 5 * time.Second
	// probeFactor is the step of the later probes, up or down.
	probeFactor = 2
	// leastRise is the smallest rise in load whose effect stands out from noise.
	leastRise = 1.25

	// There is no queue while throughput grows at least as the load to this power. Against a rough
	// measurement, a lower power does not yet show a queue.
	linearEnough, roughlyLinear = 0.6, 0.4
	// A change of throughput within this factor counts as none.
	sameThroughput = 1.15
	// margin is how far above the server's capacity the limit rests, so that it never runs dry.
	margin = 1.5
	// headroom is how far the limit stays above the load while a quota is what holds calls back.
	headroom = 3
	// The limit never grows so far that a queue could use up more than this share of the timeout.
	// A server that is known to queue gets less, since there is less to gain.
	timeoutShare     = 0.75
	fullTimeoutShare = 0.5

	// A limit is kept for at least one round of restSize answers between probes, and at most maxRest.
	restSize = 16
	maxRest  = 8
)

type phase uint8

const (
	starting phase = iota
	probingUp
	resting
	probingDown
)

// A search finds the least number of calls in flight that gets all of a server's throughput.
//
// It changes the limit, measures a round of calls, and compares their throughput with that before the change.
// It climbs while throughput follows. Once it does not, the server queues, and the limit rests a little above
// the server's capacity. From then on it probes up and down in turn, to follow a server whose capacity changes.
// Comparing neighbouring rounds needs no notion of a normal latency, which differs from job to job.
type search struct {
	limit int
	round *round
	phase phase
	// harmless is the limit that makes a harmless queue at the last round's throughput.
	harmless int
	// before is the measurement that a probe is compared with, and former the limit that it was taken at.
	before measurement
	former int
	// rest is how many rounds pass between probes, of which restLeft remain. The next goes down if downNext.
	rest, restLeft int
	downNext       bool
	// unqueued is set if the last comparison showed that the server has room.
	unqueued    bool
	quotaStated bool
	// quick is set if the first answers took less than quickAnswer.
	quick bool
	// full is set from when the server has shown a queue until it has shown room again.
	full bool
	// The last probe down showed that it takes the limit neededAt to get the throughput needed. While that holds,
	// another such probe would only lose answers.
	needed   float64
	neededAt int
	answers  int

	// timeout is the client's own, and patience that or the shorter one of a gateway.
	timeout, patience time.Duration
	// longest is the highest latency in the last round, and cut is when a timeout last lowered the limit.
	longest time.Duration
	cut     time.Time
}

func newSearch(timeout time.Duration, quotaStated bool) search {
	s := search{limit: firstLimit, timeout: timeout, patience: timeout, quotaStated: quotaStated, rest: 1}
	if quotaStated {
		s.limit = firstDeclaredLimit
	}
	s.round = newRound(s.limit)
	return s
}

// answered notes a valid answer, and takes the next step if that completes a round.
func (s *search) answered(now time.Time, latency time.Duration, quotaStated bool) {
	s.answers++
	if latency > s.patience {
		s.patience = s.timeout // What gave up sooner was no gateway's timeout.
	}
	if quotaStated && !s.quotaStated {
		s.quotaStated = true
		if s.phase == starting && s.cut.IsZero() {
			s.round = newRound(firstStatedLimit - s.limit)
			s.limit = firstStatedLimit
		}
	}
	// If answers are so quick that a queue would soon be over, it is better to take one long step than to measure
	// precisely with so few calls in flight.
	if s.phase == starting {
		s.quick = !s.quotaStated && s.round.longest < quickAnswer
	}
	precise := (s.phase != starting || !s.quick) && s.round.longest < s.patience/2
	if m, complete := s.round.result(now, precise); complete {
		s.step(m)
	}
}

func (s *search) step(m measurement) {
	s.longest = m.longest
	s.harmless = int(min(m.throughput*harmlessQueue.Seconds(), harmlessLimit))
	switch s.phase {
	case starting:
		m.rough = s.quick
		s.probeUp(m, s.growth())
	case probingUp:
		s.judgeUp(m)
	case probingDown:
		s.judgeDown(m)
	case resting:
		s.restLeft--
		switch {
		case s.restLeft > 0:
			s.round = newRound(max(restSize, s.limit))
		case s.downNext && s.limit > max(firstLimit, s.harmless) && !s.stillNeeded(m):
			s.probeDown(m, firstLimit)
		default:
			s.probeUp(m, probeFactor)
		}
	}
}

func (s *search) stillNeeded(m measurement) bool {
	return s.limit <= s.neededAt && m.throughput*margin > s.needed
}

func (s *search) growth() float64 {
	switch {
	case s.quotaStated:
		return statedGrowth
	case s.quick && s.phase == starting:
		return quickGrowth
	case s.quick: // Rounds are cheap, so short steps will do.
		return probeFactor
	}
	return growth
}

func (s *search) probeUp(m measurement, factor float64) {
	// If the server is already full, this many calls take the allowed share of the timeout.
	safe := m.throughput * s.patience.Seconds() * timeoutShare
	if s.full {
		safe = m.throughput * s.patience.Seconds() * fullTimeoutShare
	}
	if s.unqueued {
		safe = max(safe, margin*float64(s.limit)) // Answers that are slow by nature must not pin the limit.
	}
	next := min(math.Round(factor*float64(s.limit)), safe, maxLimit)
	if int(next) <= s.limit { // A probe down may show that the answers are slow by nature.
		s.probeDown(m, 1)
		return
	}
	s.before, s.former = m, s.limit
	s.phase, s.limit = probingUp, int(next)
	s.round = newRound(max(firstLimit, s.limit-s.former))
	if s.full {
		s.round = newRound(max(restSize, s.limit))
	}
}

func (s *search) judgeUp(m measurement) {
	rise, gain := m.load/s.before.load, m.throughput/s.before.throughput
	switch {
	case rise < leastRise && m.peak < s.limit:
		// A quota holds the calls back, so the probe goes on, with the limit in sight of the load.
		if rise < 1 {
			s.before = m
		}
		s.limit = min(s.limit, max(headroom*m.peak, firstDeclaredLimit))
		s.round = newRound(max(restSize, m.peak))
	case s.before.rough && gain >= math.Pow(rise, roughlyLinear) && gain < math.Pow(rise, linearEnough):
		s.restAt(s.limit, false) // The next probe will tell.
	case gain >= math.Pow(rise, linearEnough) && s.full:
		// This may be chance, so a probe down confirms it before the limit goes any higher.
		s.full, s.rest = false, 1
		s.restAt(s.limit, true)
	case gain >= math.Pow(rise, linearEnough):
		s.unqueued, s.rest = true, 1
		s.limit = min(s.limit, max(m.peak, s.former))
		s.probeUp(m, s.growth())
	case gain < sameThroughput:
		s.unqueued, s.full, s.rest = false, true, min(2*s.rest, maxRest)
		s.restAt(min(s.limit, s.before.peak), true)
	default:
		capacity := s.before.load * gain
		s.restAt(min(s.limit, int(math.Ceil(margin*capacity))), s.full)
		s.unqueued, s.full = false, true
	}
}

func (s *search) probeDown(m measurement, least int) {
	s.before, s.former = m, s.limit
	s.phase, s.limit = probingDown, max(min(s.limit, m.peak)/probeFactor, least)
	s.round = newRound(max(restSize, s.limit))
}

func (s *search) judgeDown(m measurement) {
	fall, loss := s.before.load/m.load, s.before.throughput/m.throughput
	s.unqueued = loss > sameThroughput && loss >= math.Pow(fall, linearEnough)
	if loss > sameThroughput {
		s.needed, s.neededAt = s.before.throughput, s.former
		s.restAt(s.former, false)
		return
	}
	lower := int(math.Ceil(margin * float64(s.limit)))
	s.full = true
	if lower < s.former {
		s.rest = 1
	}
	s.restAt(min(lower, s.former), lower < s.former)
}

func (s *search) restAt(limit int, downNext bool) {
	s.phase, s.limit = resting, max(limit, leastLimit, s.harmless)
	s.restLeft, s.downNext = s.rest, downNext
	s.round = newRound(max(restSize, s.limit))
}

// timedOut lowers the limit to what the server has answered while a call waited in vain, and at least by half.
// It does so once for all the calls that left together.
func (s *search) timedOut(call *slot, now time.Time) {
	waited, served := now.Sub(call.left), s.answers-call.answersBefore
	// A call did not wait in a queue if it was given up sooner than others were answered, or if they overtook it.
	if call.left.Before(s.cut) || waited <= s.longest || served > probeFactor*call.load {
		return
	}
	s.cut, s.patience = now, min(s.patience, waited)
	s.unqueued, s.rest, s.harmless = false, 1, 0
	s.restAt(min(s.limit/probeFactor, int(timeoutShare*float64(served))), false)
}
