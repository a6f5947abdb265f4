package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/job"
)

// A pipeRequest is the first line that the pipe command reads.
type pipeRequest struct {
	Command string `json:"command"`
	// Settings has the keys of a job file, or of the proxy's config file.
	Settings map[string]any `json:"settings"`
	// Columns and Rows describe the caller's table.
	Columns []string `json:"columns"`
	Rows    int      `json:"rows"`
}

// A pipe is the conversation with the program that started this one.
type pipe struct {
	pipeRequest
	in  *bufio.Reader
	out io.Writer
}

func newPipeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pipe",
		Short: "Run a job or a proxy for a program, which talks JSON",
		Long: `Pipe is how another program, such as the Python package, uses Sluice. It reads a
request and then rows from standard input, writes events to standard error and
results to standard output, and stops gently when its input is closed.
docs/programs.md describes the conversation.`,
		Example: `  echo '{"command": "proxy", "settings": {"upstream": "demo"}}' | sluice pipe`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stderr.asEvents, stderr.noFlags = true, true
			p := pipe{in: bufio.NewReader(cmd.InOrStdin()), out: cmd.OutOrStdout()}
			return p.serve(cmd.Context())
		},
	}
}

func (p *pipe) serve(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE) // The caller may die, and what is in flight must still be saved.
	line, _ := p.in.ReadBytes('\n')
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p.pipeRequest); err != nil {
		return usagef("the first line must be a request in JSON: %w", err)
	}
	maps.DeleteFunc(p.Settings, func(_ string, value any) bool { return value == nil })
	switch p.Command {
	case "run":
		return p.run(ctx)
	case "plan":
		return p.plan(ctx)
	case "proxy":
		return p.proxy(ctx)
	}
	return usagef("the command must be run, plan or proxy, not %q", p.Command)
}

// openTable checks the job, asks for the columns that it needs, and returns its input.
func (p *pipe) openTable() (*pipeTable, io.Reader, error) {
	table, err := newPipeTable(p.pipeRequest)
	if err != nil {
		return nil, nil, err
	}
	stderr.emit(event{Needed: table.Needed})
	input, rows := io.Pipe()
	go func() {
		err := table.copyRows(rows, p.in)
		rows.CloseWithError(err)
		if err == nil {
			p.relayInterrupts()
		}
	}()
	return table, input, nil
}

// relayInterrupts takes each further line for a Ctrl-C, and the end of the input for a terminal that has closed.
func (p *pipe) relayInterrupts() {
	for {
		if _, err := p.in.ReadBytes('\n'); err != nil {
			interrupts <- syscall.SIGHUP
			return
		}
		interrupts <- os.Interrupt
	}
}

func (p *pipe) run(ctx context.Context) error {
	table, input, err := p.openTable()
	if err != nil {
		return err
	}
	if err := table.makeFolder(); err != nil {
		return err
	}
	if p.Rows == 0 {
		// The job runs on a blank row, only to learn the columns of its results.
		summary, err := job.Run(ctx, table.spec, job.Options{Stdin: input, Stdout: io.Discard})
		table.announceResults(summary)
		return err
	}
	summary, err := runJob(ctx, func(ctx context.Context, opts job.Options) (*job.Summary, error) {
		opts.Stdin, opts.Stdout = input, p.out
		summary, err := job.Run(ctx, table.spec, opts)
		if summary != nil && summary.Results != "" {
			summary.Results = "returned, and kept in " + table.spec.Journal
		}
		return summary, err
	})
	table.announceResults(summary)
	return conclude(summary, err)
}

func (p *pipe) plan(ctx context.Context) error {
	if p.Rows == 0 {
		return usagef("there are no rows to plan for")
	}
	table, input, err := p.openTable()
	if err != nil {
		return err
	}
	signals := watchSignals(ctx)
	defer signals.stop()
	prospect, err := job.Plan(signals.ctx, table.spec, job.Options{Stdin: input})
	if err != nil {
		return err
	}
	text := stderr.spellSheet(forecastSheet(prospect, table.spec))
	stderr.emit(event{Plan: &planEvent{prospect, text}})
	return nil
}

// proxy does for the caller what exec does for a child, until the caller sends a line or closes the input.
func (p *pipe) proxy(ctx context.Context) error {
	var flags proxyFlags
	scratch := &cobra.Command{}
	flags.register(scratch, "")
	if err := setFlagsFromKeys(scratch.Flags(), p.Settings); err != nil {
		return usageError(err)
	}
	if err := flagsFromEnv(scratch); err != nil {
		return err
	}
	if len(flags.upstreams) == 0 {
		return usagef("the proxy needs an upstream, such as groq")
	}
	return behindProxy(ctx, &flags, func(env []string, statusPage string) (int, error) {
		ready := &readyEvent{map[string]string{}, statusPage}
		for _, setting := range env {
			name, value, _ := strings.Cut(setting, "=")
			ready.Env[name] = value
		}
		stderr.emit(event{Ready: ready})
		_, _ = p.in.ReadBytes('\n') // A line and the end of the input mean the same.
		return 0, nil
	})
}
