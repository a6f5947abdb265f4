package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/job"
)

// An event is a line of JSON on standard error, which takes the place of text under --events. Exactly one field is
// set. docs/programs.md describes them, and programs rely on that: add to them, and change nothing.
type event struct {
	Note     string         `json:"note,omitzero"`
	Progress *progressEvent `json:"progress,omitzero"`
	Summary  *summaryEvent  `json:"summary,omitzero"`
	Error    *errorEvent    `json:"error,omitzero"`

	// Only the pipe command sends these.
	Needed  []string      `json:"needed,omitzero"`
	Results *resultsEvent `json:"results,omitzero"`
	Plan    *planEvent    `json:"plan,omitzero"`
	Ready   *readyEvent   `json:"ready,omitzero"`
}

type progressEvent struct {
	Done     int `json:"done"`
	Total    int `json:"total"`
	Answered int `json:"answered"`
	Failed   int `json:"failed"`
	Retrying int `json:"retrying"`
	InFlight int `json:"in_flight"`
	// Left is absent while the time is not known.
	Left time.Duration `json:"left_ns,omitzero"`
	Wait *job.Wait     `json:"wait,omitzero"`
	Text string        `json:"text"`
	// Log is set on the few events that belong in a log, which cannot redraw a line.
	Log bool `json:"log"`
}

type summaryEvent struct {
	*job.Summary
	Text string `json:"text"`
}

type errorEvent struct {
	// Status is the exit status that follows.
	Status  int    `json:"status"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

type resultsEvent struct {
	Position string       `json:"position"`
	Columns  []job.Column `json:"columns"`
}

type planEvent struct {
	*job.Prospect
	Text string `json:"text"`
}

type readyEvent struct {
	Env        map[string]string `json:"env"`
	StatusPage string            `json:"status_page"`
}

// emit sends an event, whole and on one line.
func (c *console) emit(e event) {
	line, err := json.Marshal(e)
	if err != nil {
		line, _ = json.Marshal(event{Note: fmt.Sprint("cannot write an event: ", err)}) // A string always encodes.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.w.Write(append(line, '\n')) //nolint:errcheck // The reader may have gone, and the job goes on without it.
}

func newErrorEvent(status int, text string) *errorEvent {
	message, remedy, _ := strings.Cut(text, hintPrefix)
	return &errorEvent{status, message, remedy}
}

// An eventDisplay sends each frame as an event.
type eventDisplay struct{ schedule lineSchedule }

func (d *eventDisplay) show(f frame, now time.Time) {
	p := f.progress
	stderr.emit(event{Progress: &progressEvent{
		Done: f.done, Total: p.Planned, Answered: p.Answered, Failed: p.Failed, Retrying: p.Retrying, InFlight: p.InFlight,
		Left: f.left, Wait: p.Wait, Text: printable(f.String()), Log: d.schedule.isDue(p.Wait, now),
	}})
}

func (*eventDisplay) close() {}
