//go:build unix

package main

import "testing"

func TestTheCommandsForProgramsWork(t *testing.T) {
	runPage(t, "docs/programs.md", `exec sh -ex page.sh
! grep '^[^{]' events.jsonl
grep '^\{"note":"the demo provider is simulated' events.jsonl
grep '^\{"progress":\{"done":\d+,"total":11,"answered":\d+,"failed":0,"retrying":0,"in_flight":\d+,' events.jsonl
grep '^\{"summary":\{"job":\{.*"rows":60,"answered":11,' events.jsonl
grep '^\{"needed":\["text"\]\}$' pipe-events.jsonl
grep '^\{"results":\{"position":"sluice_row","columns":\[\{"name":"output","type":"text"\},' pipe-events.jsonl
grep '"sluice_row":1,"text":"It works.","output":".+","status":"answered"' results.jsonl
`)
}
