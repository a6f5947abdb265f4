package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
)

// A result is what one client did on one job. For a proxy, a row is a call.
type result struct {
	Job, Program, Setting string
	Rows, Lost, Wrong     int
	Unfinished            bool `json:",omitempty"` // stopped for taking too long
	Calls, Refused        int  // by the quota
	Cost                  float64
	// Seconds is the time of the run, and Refill what the quota then needed to be full again, as it was at the start.
	Seconds, Refill float64
	Processor       float64 // in seconds
	Megabytes       int
	Load            float64 // of the machine, in the run's last minute
}

func (r result) client() client { return client{r.Program, r.Setting} }

func (r result) answered() float64 { return float64(r.Rows - r.Lost) }

// rowsAnHour is the rate that the client could keep up, job after job. Counting the refill makes it the same for a
// client that spends a full bucket at once as for one that keeps a steady pace.
func (r result) rowsAnHour() float64 {
	if r.answered() == 0 {
		return 0
	}
	return r.answered() * 3600 / (r.Seconds + r.Refill)
}

func (r result) rowsAProcessorSecond() float64 { return r.answered() / r.Processor }

type results []result

func readResults(path string) (results, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var all results
	for line := range bytes.Lines(data) {
		var r result
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

func (all results) write(path string) error {
	var lines bytes.Buffer
	for _, r := range all {
		if err := json.NewEncoder(&lines).Encode(r); err != nil {
			return err
		}
	}
	return os.WriteFile(path, lines.Bytes(), 0o644)
}

// with adds a result, in the place of an earlier one of its job and client.
func (all results) with(r result) results {
	i, found := slices.BinarySearchFunc(all, r, func(a, b result) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.client().String(), b.client().String()))
	})
	if found {
		all[i] = r
		return all
	}
	return slices.Insert(all, i, r)
}

// best returns the result of a job that scores highest among those that pass the test, or the zero result.
func (all results) best(job string, score func(result) float64, test func(result) bool) result {
	var best result
	for _, r := range all {
		if r.Job == job && test(r) && (best.Job == "" || score(r) > score(best)) {
			best = r
		}
	}
	return best
}

// fastest is best by rows an hour.
func (all results) fastest(job string, test func(result) bool) result {
	return all.best(job, result.rowsAnHour, test)
}

// of returns a client's result on a job, or the zero result.
func (all results) of(job string, c client) result {
	return all.fastest(job, func(r result) bool { return r.client() == c })
}
