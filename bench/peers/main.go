// Peers runs Sluice and six Python libraries on the same jobs, and Sluice's proxy beside LiteLLM's. It records each
// run in results.jsonl, prints the tables of docs/performance.md, draws the README's chart and checks the targets.
//
// Start it with the script "run" in its folder, which installs the peers. It needs Linux.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"regexp"
	"sync"
)

var (
	work    = flag.String("work", "", "the absolute path of the folder with Sluice's binary and the peers' environments")
	only    = flag.String("only", "", "run only what matches this `pattern`, such as labels/ondine-tuned or proxy/")
	except  = flag.String("except", "^$", "leave out what matches this `pattern`")
	scale   = flag.Float64("scale", 1, "multiply the number of rows, to try a driver")
	ollama  = flag.String("ollama", "", "the `address` of an Ollama server, with /v1; without it, that job is left out")
	model   = flag.String("model", "", "the model on that server")
	reviews = flag.String("reviews", "", "the `path` of amazon_cells_labelled.txt, for that job")
	file    = flag.String("results", "results.jsonl", "the `file` of results, in which a run replaces its earlier one")
	chart   = flag.String("chart", "", "draw the chart in this `file`")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	wanted, err := selection()
	if err != nil {
		return err
	}
	all, err := readResults(*file)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var failures error
	record := func(r result, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			all = all.with(r)
			err = all.write(*file)
		}
		failures = errors.Join(failures, err)
	}

	// Clients that wait for a provider run side by side, and the others afterwards, one at a time.
	var waiting sync.WaitGroup
	var alone []func()
	places := make(chan struct{}, sideBySide)
	for _, j := range jobs {
		for _, c := range clientsOf(&j) {
			switch {
			case !wanted(j.name, c), j.trained && *ollama == "":
			case j.alone():
				alone = append(alone, func() { record(measure(&j, c)) })
			default:
				places <- struct{}{}
				waiting.Go(func() {
					record(measure(&j, c))
					<-places
				})
			}
		}
	}
	waiting.Wait()
	for _, measure := range alone {
		measure()
	}
	for _, c := range proxies {
		if wanted(proxyJob, c) {
			record(measureProxy(c))
		}
	}

	all.print(os.Stdout)
	if *chart != "" {
		failures = errors.Join(failures, os.WriteFile(*chart, []byte(all.chart()), 0o644))
	}
	return errors.Join(failures, all.missedTargets())
}

// selection returns a function that reports whether the flags ask for a client's run of a job.
func selection() (func(job string, c client) bool, error) {
	include, includeErr := regexp.Compile(*only)
	exclude, excludeErr := regexp.Compile(*except)
	return func(job string, c client) bool {
		name := job + "/" + c.String()
		return include.MatchString(name) && !exclude.MatchString(name)
	}, errors.Join(includeErr, excludeErr)
}

// sideBySide is how many clients run at once. They take about 300 MB each.
const sideBySide = 30
