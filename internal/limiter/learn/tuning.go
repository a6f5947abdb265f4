package learn

import "time"

const (
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
	minute      = int64(time.Minute)
	hour        = int64(time.Hour)
	day         = 24 * hour
)

// roundPeriods are the spans that limits are counted over.
var roundPeriods = [...]int64{
	second, 2 * second, 5 * second, 10 * second, 15 * second, 30 * second,
	minute, 5 * minute, 10 * minute, 15 * minute, hour, day,
}

// guessedPeriods are those that an unstated limit may have, the commonest first.
var guessedPeriods = [...]int64{
	second, 10 * second, minute, 2 * second, 5 * second, 15 * second, 20 * second, 30 * second, 5 * minute,
}

// probedPeriods are those after which a pause sends a probe, to see whether a window has room again.
var probedPeriods = [...]int64{second, 10 * second, minute, 5 * minute, hour}

// These numbers describe calls and networks.
const (
	// jitter is how much the time that calls take to arrive is assumed to vary.
	jitter = 20 * millisecond
	// moment is longer than a connection or a cold server takes, and too short for a person to mind.
	moment = 250 * millisecond
	// timerSlack is how late a timer may be without the pace losing that time.
	timerSlack = 2 * millisecond
	// memory is how many samples a moving mean or a peak follows.
	memory = 64
	// coldCalls is how many of a model's first calls may have found the server cold.
	coldCalls = 64
	// firstOutput is the length that an answer is taken to have until one is seen.
	firstOutput = 256
	// maxRescale keeps one odd report, such as that of a cached prompt, from moving the estimates far.
	maxRescale = 4
	// deviations is how many standard deviations of an estimate are left free.
	deviations = 3
)

// These numbers run the contest. A miss of m calls adds log2(1+m) to a hypothesis's loss.
const (
	// clearLead is the loss beyond which the believed hypothesis gives way to another. It is one miss of three calls.
	clearLead = 2.0
	// maxLoss bounds a loss, so that a provider which changes its ways is followed within a few rounds.
	maxLoss = 12.0
	// timeMiss is the miss, in calls, for a reset time that does not fit. One is enough for a clear lead.
	timeMiss = 3.5
	// refutations is how many refusals, or times that do not fit, end the probing for a more generous hypothesis.
	// One may be due to a delay.
	refutations = 2
	// shortfallWeight discounts a count above the prediction, which others' calls may explain.
	shortfallWeight = 0.5
	// dropRatio is how many times more than is left must have vanished for a period to have ended.
	dropRatio = 3
	// shortPeriod is the longest for which every limit is taken for a sliding window. Knowing better gains little.
	shortPeriod = 2 * second
	// peakFactor is the headroom for each unit of the largest recent error.
	peakFactor = 1.5
	// foreignShare is the spend by others, for each unit of one's own, from which a bucket counts as shared.
	foreignShare = 0.05
	// suspectedForeign is what another model's refusal suggests: enough to count as shared for a while.
	suspectedForeign = 2 * foreignShare
	// fairShare is the headroom, in multiples of the usual bound, of a model that has a shared bucket to itself.
	fairShare = 2
)

// These numbers shape the pace.
const (
	// firstRate is the calls a second before anything is known, and firstBurst of them may go at once.
	firstRate  = 16
	firstBurst = 4
	// rampStep is added to the rate for each call of a slow start, so that it doubles every 0.35 s.
	rampStep = 2
	// restartShare is the part of a refused rate from which a slow start begins again.
	restartShare = 0.25
	// backoffDepth is how far below a limit on the rate the climb begins, and goalShare where it levels off.
	backoffDepth = 0.05
	goalShare    = 0.985
	// climbStep is the most that one call adds to the rate, as a share of it.
	climbStep = 0.1
	// A climb takes minSpan calls. While the limit stays alike that doubles, up to maxSpan.
	minSpan, maxSpan = 16, 96
	alike            = 0.25
	// episodes is how many refusals a rate is fitted to, and fitTolerance the misfit in calls that is allowed.
	episodes     = 3
	fitTolerance = 0.5
)

// These numbers fit a limit to refusals.
const (
	// A guess must explain the last fittedPauses, and all within fittedSpan. Older ones may be of another limit.
	fittedPauses, fittedSpan = 5, 30 * second
	// strictFit divides a window's margin, to give the lateness of calls on a quiet network.
	strictFit = 10
	// dryShare divides a period, to give a time without room that a plain rate would not explain.
	dryShare = 4
	// travelShare divides a call's time, to give the part for which it may hold no slot at the server.
	travelShare = 4
	// nearShare divides a size, to give the most by which another differs that counts as the same.
	nearShare = 8
	// mostLagShare divides a call's time, to give the longest that its slot is left empty after it.
	mostLagShare = 8
)

// These numbers tell noise from a limit.
const (
	// limitOdds is how much likelier a limit must make the first run of refusals than chance does. For later runs
	// that stays between leastOdds and mostOdds.
	limitOdds, leastOdds, mostOdds = 300, 10, 1e5
	// A limit that is pressed on refuses at least this share of the calls.
	denseRun = 0.5
	// Before anything is known, priorStrays are expected in priorCalls.
	priorStrays, priorCalls = 0.5, 5
	// A chance below rareNoise is ignored, and a share of strays above mostNoise is not believed.
	rareNoise, mostNoise = 0.005, 0.3
	// The share is measured over about noiseMemory calls, and a run may begin up to maxSuspects refusals back.
	noiseMemory, maxSuspects = 200, 256
)

// These numbers decide how much refusals may cost.
const (
	// trustedRun is how many good calls make one refusal a matter of bad luck.
	trustedRun = 100
	// patienceGrowth multiplies the time until the next trial whenever one confirms a belief.
	patienceGrowth = 4
	// A belief is dropped once disproof times what it allows has got through.
	disproof = 3
	// trialCost is how many times the time that a trial wastes must pass before the next.
	trialCost = 20
	// lateProbeShare divides a round period, to give how much later a counter surely has room, or a penalty has ended.
	lateProbeShare = 8
	// refusalCost is how many unused turns are as bad as one call that is sent into a spent limit.
	refusalCost = 2
	// firstBackoff and maxBackoff bound the wait between probes.
	firstBackoff, maxBackoff = 100 * millisecond, 30 * second
	// The wait is a share of the pause so far: probeCalls over the calls that got through, within these bounds.
	probeCalls, minShare, maxShare = 250, 0.3, 3.0
	// longWait is longer than any limit by the minute asks for. A new process tests such a wait after settle.
	longWait, settle = 65 * second, 5 * second
	// recheck is the time after which any wait is tested, and lifetime that after which a belief is dropped.
	recheck, lifetime = 5 * minute, 30 * minute
)

// These numbers are not tuned. They bound memory and time, and what a provider is believed to mean.
const (
	historyCalls    = 8192
	historySpan     = 5 * minute
	logEntries      = 1024
	phases          = 64
	sampledCalls    = 128
	sampledRefusals = 64
	rateSteps       = 32
	maxLimits       = 12
	maxAmount       = 1e12
	maxOutput       = 1 << 16
	maxPause        = 25 * hour
	topRate         = 1e7
	slowestRate     = 1.0 / 600
	// epsilon is more than the rounding error of a count.
	epsilon = 1e-6
)
