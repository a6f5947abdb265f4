package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/proxy/monitor"
)

// The exit statuses that shells use.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128 // plus the signal's number
)

// settleTime lets the last calls of a command that has ended be counted.
const settleTime = 200 * time.Millisecond

func newExecCommand() *cobra.Command {
	var flags proxyFlags
	cmd := &cobra.Command{
		Use:   "exec --upstream NAME[=URL]... [flags] -- COMMAND...",
		Short: "Run a program with its API calls behind the limiter",
		Long: `Exec starts a proxy for one command, points the SDKs of the named providers at
it through their base URL variables, and runs the command. An address that is
already in such a variable becomes the upstream. Other providers are left alone.

Signals and the exit status are passed on. Each flag can also be a variable,
such as SLUICE_LIMIT.`,
		Example: `  sluice exec --upstream groq -- python app.py
  sluice exec --upstream openai --upstream anthropic --limit 100/m -- node app.js

  # Try an OpenAI client on a simulated provider; no key is needed
  sluice exec --upstream demo -- node app.js

  # Any OpenAI-compatible server
  sluice exec --upstream openai=http://localhost:8000/v1 -- python app.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := flagsFromEnv(cmd)
			if err != nil {
				return err
			}
			if len(args) == 0 || len(flags.upstreams) == 0 {
				return withHint(usagef("exec needs an upstream and a command"),
					"for example: sluice exec --upstream groq -- python app.py")
			}
			return behindProxy(cmd.Context(), &flags, func(env []string, _ string) (int, error) {
				child := exec.Command(args[0], args[1:]...)
				child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
				child.Env = append(os.Environ(), env...)
				return runChild(child)
			})
		},
	}
	flags.register(cmd, "a provider to redirect, as `NAME[=URL]` (repeatable)")
	cmd.Flags().SetInterspersed(false) // the flags after COMMAND are its own
	return cmd
}

// A proxyCaller makes its calls through the proxy that the variables in env lead to, and returns its exit status.
type proxyCaller func(env []string, statusPage string) (status int, err error)

// behindProxy runs a proxy for as long as its caller runs.
func behindProxy(ctx context.Context, flags *proxyFlags, caller proxyCaller) error {
	routes, err := flags.namedRoutes()
	if err != nil {
		return err
	}
	redirects, err := redirectsOf(routes)
	if err != nil {
		return err
	}
	routes = nil
	for _, r := range redirects {
		routes = append(routes, r.route)
	}
	// The status page has the first port, and each route one of its own.
	listeners := make([]net.Listener, 1+len(routes))
	for i := range listeners {
		listeners[i], err = net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listeners[i].Close()
	}
	server, err := flags.start(listeners[0], routes)
	if err != nil {
		return err
	}
	env, upstreams := bypassHTTPProxy(), inheritedRoutes()
	for i, r := range redirects {
		server.serve(listeners[1+i], r.Name)
		env = append(env, r.announce(listeners[1+i].Addr())...)
		upstreams.Set(r.baseURL(listeners[1+i].Addr()), upstreamOf(r.Address()))
	}
	env = append(env, routesVariable+"="+upstreams.Encode())
	statusPage := fmt.Sprintf("http://%s/", listeners[0].Addr())
	notef("the status page is at %s", statusPage)
	status, runErr := caller(env, statusPage)

	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	server.Shutdown(ctx)
	err = server.close()
	if len(server.failed) > 0 {
		err = errors.Join(<-server.failed, err)
	}
	if err != nil {
		notef("%v", err) // The exit status belongs to the command.
	}
	if runErr == nil {
		summarizeExec(server.Monitor(), redirects)
	}
	if status == 0 {
		return nil
	}
	return &exitError{status, runErr}
}

// summarizeExec says what the proxy did, and which upstreams the program never called through it.
func summarizeExec(m *monitor.Monitor, redirects []redirect) {
	if totals := m.Totals(); totals.Calls+totals.Results[monitor.Refused] > 0 {
		notef("%s", proxySummary(totals))
	}
	for _, r := range redirects {
		called := func(other redirect) bool { return other.provider == r.provider && m.WasCalled(other.Name) }
		if r.Name == r.provider && !slices.ContainsFunc(redirects, called) {
			notef("warning: no call came through the proxy for %s\n"+
				"hint: if the program made some, its client does not read %s; pass that to it as its base URL",
				r.Name, r.variables[0])
		}
	}
}

// runChild runs a command, passes signals on to it, and returns its exit
// status as a shell would. The error is set if it could not be run.
func runChild(child *exec.Cmd) (status int, err error) {
	signals := make(chan os.Signal, len(relayedSignals))
	for _, s := range relayedSignals {
		if s != syscall.SIGHUP || !signal.Ignored(s) { // under nohup the child must inherit that
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	err = child.Start()
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound, fmt.Errorf("%s: command not found", child.Args[0])
	}
	if err != nil {
		return exitCannotRun, err
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case s := <-signals:
			if !fromTerminal(s) {
				_ = child.Process.Signal(s) // it may just have ended
			}
		case err := <-ended:
			if child.ProcessState == nil {
				return exitUnexpected, err
			}
			if wait, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
				return exitSignalled + int(wait.Signal()), nil
			}
			return child.ProcessState.ExitCode(), nil
		}
	}
}
