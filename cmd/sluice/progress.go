package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/job"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/sluice/sluice"
)

const (
	refreshEvery = 100 * time.Millisecond
	// Plain lines start often and become rare, so that a long job's log stays short.
	firstLineAfter, lastLineEvery = 2 * time.Second, time.Minute
	// rateSpan is how far back the rate looks.
	rateSpan = 30 * time.Second
	// longSilence is how long calls may be in flight before the lack of replies is shown.
	longSilence = 5 * time.Second
)

// A meter turns a job's progress into words.
type meter struct {
	history []reading
	// moved is when the count of finished rows last changed, and heard that of replies.
	moved, heard reading
}

type reading struct {
	at   time.Time
	done int
}

// A frame is what is shown at one moment.
type frame struct {
	progress job.Progress
	done     int
	// left is the time that the job still needs, or 0 if that is not known.
	left time.Duration
	// counts, pace and cause are its three lines.
	counts, pace, cause string
}

// String returns the frame as one line.
func (f frame) String() string {
	return fmt.Sprintf("%s of %s: %s; %s; %s", number(f.done), count(f.progress.Planned, "row"), f.counts, f.pace, f.cause)
}

func newMeter(start time.Time) *meter {
	first := reading{at: start}
	return &meter{history: []reading{first}, moved: first, heard: first}
}

func (m *meter) read(p job.Progress, now time.Time) frame {
	f := frame{progress: p, done: p.Planned - p.Left}
	f.counts = fmt.Sprintf("%s answered, %s failed, %s retrying, %s in flight",
		number(p.Answered), number(p.Failed), number(p.Retrying), number(p.InFlight))

	m.history = append(m.history, reading{now, f.done})
	for len(m.history) > 2 && now.Sub(m.history[1].at) >= rateSpan {
		m.history = m.history[1:]
	}
	rate := float64(max(0, f.done-m.history[0].done)) / now.Sub(m.history[0].at).Seconds()
	f.pace = fmt.Sprintf("%.1f rows/s", rate)
	if f.done != m.moved.done {
		m.moved = reading{now, f.done}
	}
	replies := p.Sent - p.InFlight - p.Abandoned
	if replies != m.heard.done || p.InFlight == 0 && (p.Wait != nil || p.Stall != nil) {
		m.heard = reading{now, replies}
	}
	silence := now.Sub(m.heard.at)
	// The recent rate says nothing about a hold that outlasts it, or a job that has stalled.
	left := max(seconds(float64(p.Left)/max(rate, 1e-9)), leastTimeLeft(p))
	heldLong := p.Wait != nil && p.Wait.Hold.Wait >= rateSpan
	if rate > 0 && !heldLong && silence < longSilence && now.Sub(m.moved.at) < min(left, rateSpan) {
		f.left = left
		f.pace += ", " + roughly(left) + " left"
	}
	if len(p.Targets) == 1 {
		if share, known := tightestShare(p.Targets[0]); known && share >= 0.01 {
			f.pace += fmt.Sprintf(", %.0f%% of the quota", 100*share)
		}
	}
	f.cause = causeText(p, silence)
	if p.Stall != nil {
		f.pace, f.cause = stallText(p)
	}
	return f
}

// stallText says what a job cannot save and why, and then what to do. Each part is short enough for a terminal's line.
func stallText(p job.Progress) (what, remedy string) {
	t := p.Trouble
	if p.Stall.Unsaved == 0 {
		return fmt.Sprintf("cannot save to %s: %s", t.Journal, t.Cause), t.Remedy + ", and the job goes on"
	}
	what = fmt.Sprintf("%s cannot be saved to %s: %s", count(p.Stall.Unsaved, "answer"), t.Journal, t.Cause)
	return what, t.Remedy + ", and the job goes on; a kill loses them"
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s, longestEstimate.Seconds()) * float64(time.Second))
}

// causeText says what keeps the job from going faster.
func causeText(p job.Progress, silence time.Duration) string {
	if len(p.Batches) > 0 {
		return batchesText(p.Batches)
	}
	var clauses []string
	if silence >= longSilence {
		clauses = append(clauses, fmt.Sprint("no reply has come for ", silence.Round(time.Second)))
	}
	if p.Wait != nil {
		clauses = append(clauses, waitText(p.Wait))
	}
	for _, t := range p.Targets {
		switch {
		case len(p.Targets) > 1 && t.Stopped != "":
			clauses = append(clauses, t.Name+" is out of use")
		case len(p.Targets) > 1 && t.Hold.Cause == sluice.Outage:
			clauses = append(clauses, t.Name+" is down")
		case t.Binds && p.Wait == nil:
			clauses = append(clauses, fmt.Sprintf("at %s in flight, which grows while more bring more answers",
				count(t.Concurrency, "call")))
		}
	}
	return cmp.Or(strings.Join(clauses, "; "), sluice.Hold{}.String())
}

// batchesText says what a run waits for.
func batchesText(batches []job.BatchStatus) string {
	var rows, requests, done int
	for _, b := range batches {
		rows += b.Rows
		requests += b.Requests
		done += b.Done
	}
	text := fmt.Sprintf("waiting for %s with %s", count(len(batches), "batch"), count(rows, "row"))
	if done > 0 {
		text += fmt.Sprintf(", %d%% done", 100*done/requests)
	}
	return text + "; Ctrl-C leaves batches running"
}

// waitText gives the cause of a wait and, for a long one, its end and the provider's own words.
func waitText(w *job.Wait) string {
	hold := w.Hold
	hold.Limit.Model = ""
	if hold.Limit.Burst == hold.Limit.N {
		hold.Limit.Burst = 0
	}
	text := hold.String()
	long := hold.Wait >= job.LongWait
	if long {
		text += fmt.Sprintf(" (until %s)", w.Until.Local().Format("Mon 15:04:05"))
	}
	if w.Message != "" && (long || hold.Cause == sluice.Outage) {
		text += "; the provider said: " + w.Message
	}
	if hold.Wait >= time.Hour && (hold.Cause == sluice.Paused || hold.Source != sluice.Declared) {
		text += "; if that no longer holds, 'sluice quota --reset' forgets it"
	}
	return text
}

// A progressReporter shows a job's progress: as events, live on a terminal, or in plain lines.
type progressReporter struct {
	meter   *meter
	display display
}

func (r *progressReporter) show(p job.Progress) {
	now := time.Now()
	if r.meter != nil {
		r.display.show(r.meter.read(p, now), now)
		return
	}
	if p.Answered > 0 && p.Pending > 0 {
		notef("continuing: %s of %s already answered", number(p.Answered), count(p.Rows, "row"))
	}
	r.meter = newMeter(now)
	schedule := lineSchedule{next: now.Add(firstLineAfter), every: firstLineAfter}
	switch {
	case stderr.asEvents:
		r.display = &eventDisplay{schedule}
	case isLiveTerminal():
		r.display = &liveDisplay{}
	default:
		r.display = &plainDisplay{schedule}
	}
}

func (r *progressReporter) close() {
	if r.display != nil {
		r.display.close()
	}
}

func isLiveTerminal() bool {
	return !stderr.asEvents && term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
}

type display interface {
	show(f frame, now time.Time)
	close()
}

// A lineSchedule decides when progress is worth a line in a log.
type lineSchedule struct {
	next        time.Time
	every       time.Duration
	pausedUntil time.Time
}

// isDue reports whether to write a line now, and if so plans the next.
func (s *lineSchedule) isDue(wait *job.Wait, now time.Time) bool {
	// A long wait is told as soon as it starts, unless it is a limit's ordinary rhythm.
	newPause := wait != nil && wait.Hold.Wait >= job.LongWait && now.After(s.pausedUntil) &&
		(wait.Hold.Cause != sluice.AtLimit || wait.Hold.Wait > lastLineEvery)
	if now.Before(s.next) && !newPause {
		return false
	}
	if wait != nil {
		s.pausedUntil = wait.Until
	}
	s.every = min(s.every*5/4, lastLineEvery)
	s.next = now.Add(s.every)
	return true
}

type plainDisplay struct{ schedule lineSchedule }

func (d *plainDisplay) show(f frame, now time.Time) {
	if d.schedule.isDue(f.progress.Wait, now) {
		notef("%s", f)
	}
}

func (*plainDisplay) close() {}

// A liveDisplay is a bar with three lines below it. It appears with its first
// frame, so a job that ends at once shows none.
type liveDisplay struct {
	progress *mpb.Progress
	bar      *mpb.Bar
	lines    atomic.Pointer[[]string]
}

func (d *liveDisplay) show(f frame, _ time.Time) {
	d.lines.Store(&[]string{f.counts, f.pace, f.cause})
	if d.progress == nil {
		d.progress = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(refreshEvery), mpb.WithWidth(48))
		d.bar = d.progress.New(0, mpb.BarStyle().Lbound("").Filler("━").Tip("━").Padding("─").Rbound(""),
			mpb.BarFillerTrim(),
			mpb.BarBtmExtender(mpb.BarFillerFunc(d.line(0)), mpb.BarFillerFunc(d.line(1)), mpb.BarFillerFunc(d.line(2))),
			mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
				return fmt.Sprintf(" %s of %s", number(int(s.Current)), count(int(s.Total), "row"))
			})))
		stderr.redirect(d.progress)
	}
	d.bar.SetTotal(int64(f.progress.Planned), false)
	d.bar.SetCurrent(int64(f.done))
}

// line cuts its text to the terminal's width: a line that wrapped would not be erased.
func (d *liveDisplay) line(i int) func(io.Writer, decor.Statistics) error {
	return func(w io.Writer, s decor.Statistics) error {
		_, err := fmt.Fprintln(w, runewidth.Truncate(printable((*d.lines.Load())[i]), s.AvailableWidth, "…"))
		return err
	}
}

func (d *liveDisplay) close() {
	if d.progress != nil {
		stderr.redirect(os.Stderr)
		d.bar.Abort(true)
		d.progress.Wait()
	}
}
