package main

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/batch"
)

const (
	refreshEvery = 200 * time.Millisecond
	// Plain lines start often and become rare, so that a long job's log stays short.
	firstLineAfter, lastLineEvery = 2 * time.Second, time.Minute
	// rateSpan is how far back the rate looks.
	rateSpan = 30 * time.Second
	// longPause is worth a line of its own as soon as it starts.
	longPause = 10 * time.Second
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
	done, rows   int
	counts, pace string
	hold         sluice.Hold
	silence      time.Duration
}

func finished(c batch.Counts) int { return c.Rows - c.Pending }

func newMeter(start time.Time, before batch.Counts) *meter {
	first := reading{start, finished(before)}
	return &meter{history: []reading{first}, moved: first, heard: reading{at: start}}
}

func (m *meter) read(p batch.Progress, quota []sluice.Snapshot, now time.Time) frame {
	f := frame{done: finished(p.Counts), rows: p.Rows}
	f.counts = fmt.Sprintf("%s answered, %s failed, %s retrying, %s in flight", number(p.Answered), number(p.Failed), number(p.Retrying), number(p.InFlight))

	m.history = append(m.history, reading{now, f.done})
	for len(m.history) > 2 && now.Sub(m.history[1].at) >= rateSpan {
		m.history = m.history[1:]
	}
	rate := float64(max(0, f.done-m.history[0].done)) / now.Sub(m.history[0].at).Seconds()
	f.pace = fmt.Sprintf("%.1f rows/s", rate)
	for _, account := range quota {
		if account.Hold.Cause != sluice.NotHeld {
			f.hold = account.Hold
		}
	}
	if f.done != m.moved.done {
		m.moved = reading{now, f.done}
	}
	if replies := p.Sent - p.InFlight - p.Abandoned; replies != m.heard.done || p.InFlight == 0 && f.hold.Cause != sluice.NotHeld {
		m.heard = reading{now, replies}
	}
	f.silence = now.Sub(m.heard.at)
	// The recent rate says nothing about a hold that outlasts it, or a job that has stalled.
	left := seconds(float64(p.Pending) / max(rate, 1e-9))
	if rate > 0 && f.hold.Wait < rateSpan && f.silence < longSilence && now.Sub(m.moved.at) < min(left, rateSpan) {
		f.pace += ", " + roughly(left) + " left"
	}
	if tightest, known := tightestLimit(quota); known && tightest.Share >= 0.01 {
		f.pace += fmt.Sprintf(", %.0f%% of the quota", 100*tightest.Share)
	}
	return f
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

func (f frame) holdText(now time.Time) string {
	hold := f.hold
	if hold.Limit.Model = ""; hold.Limit.Burst == hold.Limit.N {
		hold.Limit.Burst = 0
	}
	text := hold.String()
	if hold.Wait >= longPause {
		text += fmt.Sprintf(" (until %s)", now.Add(hold.Wait).Format("Mon 15:04:05"))
	}
	if f.silence < longSilence {
		return text
	}
	silence := fmt.Sprint("no reply has come for ", f.silence.Round(time.Second))
	if hold.Cause == sluice.NotHeld {
		return silence
	}
	return silence + "; " + text
}

// showProgress reports on a job until stop is called: live on a terminal, and
// otherwise in plain lines. stop does not wait for a refresh.
func showProgress(job *batch.Job, seen *observer, before batch.Counts) (stop func()) {
	start := time.Now()
	m := newMeter(start, before)
	var d display = &plainDisplay{next: start.Add(firstLineAfter), every: firstLineAfter}
	if isLiveTerminal() {
		d = &liveDisplay{}
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		defer d.close()
		tick := time.NewTicker(refreshEvery)
		defer tick.Stop()
		for {
			select {
			case <-quit:
				return
			case now := <-tick.C:
				if p, running := job.Progress(); running {
					d.show(m.read(p, seen.quota(), now), now)
				}
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

func isLiveTerminal() bool {
	return term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
}

type display interface {
	show(f frame, now time.Time)
	close()
}

type plainDisplay struct {
	next        time.Time
	every       time.Duration
	pausedUntil time.Time
}

func (d *plainDisplay) show(f frame, now time.Time) {
	newPause := f.hold.Wait >= longPause && f.hold.Cause != sluice.AtLimit && now.After(d.pausedUntil)
	if now.Before(d.next) && !newPause {
		return
	}
	d.pausedUntil = now.Add(f.hold.Wait)
	d.every = min(d.every*5/4, lastLineEvery)
	d.next = now.Add(d.every)
	notef("%s of %s: %s; %s; %s", number(f.done), count(f.rows, "row"), f.counts, f.pace, f.holdText(now))
}

func (*plainDisplay) close() {}

// A liveDisplay is a bar with three lines below it. It appears with its first
// frame, so a job that ends at once shows none.
type liveDisplay struct {
	progress *mpb.Progress
	bar      *mpb.Bar
	lines    atomic.Pointer[[]string]
}

func (d *liveDisplay) show(f frame, now time.Time) {
	d.lines.Store(&[]string{f.counts, f.pace, f.holdText(now)})
	if d.progress == nil {
		d.progress = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(refreshEvery/2), mpb.WithWidth(48))
		d.bar = d.progress.New(0, mpb.BarStyle().Lbound("").Filler("━").Tip("━").Padding("─").Rbound(""),
			mpb.BarFillerTrim(),
			mpb.BarBtmExtender(mpb.BarFillerFunc(d.line(0)), mpb.BarFillerFunc(d.line(1)), mpb.BarFillerFunc(d.line(2))),
			mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
				return fmt.Sprintf(" %s of %s", number(int(s.Current)), count(int(s.Total), "row"))
			})))
		d.bar.SetTotal(int64(f.rows), false)
		stderr.redirect(d.progress)
	}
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
