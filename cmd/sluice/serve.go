package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/proxy"
)

// defaultDrain ends before the 30 s after which Kubernetes kills a process.
const defaultDrain = 25 * time.Second

// serveFlags are the settings of serve that a config file can give.
type serveFlags struct {
	proxyFlags
	listen string
	drain  time.Duration
}

func (f *serveFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8787", "the `address` to listen on; any but loopback needs a token")
	flags.StringVar(&f.config.Token, "token", "",
		"the access `token` that callers must send; SLUICE_TOKEN keeps it out of process lists")
	f.proxyFlags.register(cmd, "add or replace the route `NAME=URL` (repeatable)")
	flags.DurationVar(&f.drain, "drain", defaultDrain, "how long open calls may take to finish after SIGTERM or Ctrl-C")
}

type serveCommand struct {
	cmd        *cobra.Command
	configPath string
	// given is what the command line and the environment say.
	given serveFlags
}

func newServeCommand() *cobra.Command {
	var c serveCommand
	c.cmd = &cobra.Command{
		Use:   "serve",
		Short: "Run a proxy that makes calls wait for the quota instead of failing",
		Long: `Serve runs a proxy for programs in any language. A call to /NAME/rest waits
until the quota has room, then goes to that upstream's base URL + /rest with
the caller's own key. Known providers have routes already.

The status page is at /, Prometheus metrics at /metrics and a health check at
/healthz. Each flag can also be a variable, such as SLUICE_MAX_WAIT, or a key in
the config file. A --limit applies to every upstream; in the file, each
[[upstream]] table takes a name, a url and limits of its own.`,
		Example: `  sluice serve
  GROQ_BASE_URL=http://127.0.0.1:8787/groq python app.py

  # Add a server of your own
  sluice serve --upstream local=http://localhost:8000/v1

  # Give each upstream its own limits, and keep a record of each call
  sluice serve --config sluice.toml --usage-log usage.jsonl

  # Serve other machines, which use http://HOST:8787/token/TOKEN/NAME
  SLUICE_TOKEN=$(cat token.txt) sluice serve --listen :8787`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := flagsFromEnv(cmd)
			if err != nil {
				return err
			}
			return c.run(cmd.Context())
		},
	}
	c.cmd.Flags().StringVar(&c.configPath, "config", "", "a TOML `file` of settings, which SIGHUP reads again")
	c.given.register(c.cmd)
	return c.cmd
}

// load returns the settings and the routes that they describe.
func (c *serveCommand) load(reloading bool) (*serveFlags, []route, error) {
	// The file's keys set a copy of the flags, so a key that is removed returns to its default.
	var settings serveFlags
	scratch := &cobra.Command{}
	settings.register(scratch)
	settings = c.given

	var err error
	if c.configPath != "" {
		settings.tables, err = readConfig(c.configPath, scratch.Flags(), c.isGiven)
		if err != nil && (reloading || !errors.Is(err, errEmptyConfig)) {
			return nil, nil, usagef("%s: %w", c.configPath, err)
		}
	}
	routes, err := settings.namedRoutes()
	if err == nil && !settings.simulated() {
		routes, err = withDefaultRoutes(routes)
	}
	return &settings, routes, err
}

// isGiven reports whether the command line or the environment sets a flag.
func (c *serveCommand) isGiven(name string) bool {
	return c.cmd.Flags().Changed(name) || strings.TrimSpace(os.Getenv(flagVariable(name))) != ""
}

func (c *serveCommand) run(ctx context.Context) error {
	stops, reloads := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(stops)
	// The terminal or the log's reader may go away, which is no reason to drop calls.
	signal.Ignore(syscall.SIGPIPE)

	first, routes, err := c.load(false)
	if err != nil {
		return err
	}
	listener, err := first.openListener()
	if err != nil {
		return err
	}
	defer listener.Close()
	server, err := first.start(listener, routes)
	if err != nil {
		return err
	}
	for _, r := range routes {
		notef("%-12s goes to %s%s", "/"+r.Name, r.Address(), describeOwnLimits(r))
	}
	notef("listening; the status page is at http://%s/", listener.Addr())

	current := first
	for {
		select {
		case <-reloads:
			current = c.reload(server, first, current)
		case err := <-server.failed:
			return errors.Join(err, stopProxy(ctx, server, current.drain, stops))
		case <-stops:
			notef("stopping; open calls have %v to finish, and a second signal ends them now", current.drain)
			return stopProxy(ctx, server, current.drain, stops)
		}
	}
}

func describeOwnLimits(r route) string {
	if len(r.ownLimits()) == 0 {
		return ""
	}
	return ", within " + r.table.limits.String()
}

// stopProxy drains the server, until the time is up or a further signal comes.
func stopProxy(ctx context.Context, server *runningProxy, drain time.Duration, stops <-chan os.Signal) error {
	ctx, cancel := context.WithTimeout(ctx, drain)
	defer cancel()
	go func() {
		select {
		case <-stops:
			cancel()
		case <-ctx.Done():
		}
	}()
	cut := server.Shutdown(ctx)
	if cut > 0 {
		notef("%s cut short", count(int(cut), "call"))
	}
	notef("%s", proxySummary(server.Monitor().Totals()))
	return server.close()
}

// openListener decides on the resolved address, and before anything listens there.
func (f *serveFlags) openListener() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return nil, withHint(usagef("--listen: %w", err), "an address looks like 127.0.0.1:8787")
	}
	err = checkToken(f.config.Token, address)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, withHint(fmt.Errorf("cannot listen: %w", err), "--listen chooses another address")
	}
	return listener, nil
}

// checkToken reports a token that is weak, or missing where one is needed.
func checkToken(token string, address *net.TCPAddr) error {
	var err error
	if token != "" {
		err = proxy.CheckToken(token)
	} else if !address.IP.IsLoopback() {
		err = fmt.Errorf("other machines could reach %s, so it needs an access token", address)
	}
	if err == nil {
		return nil
	}
	return withHint(usageError(err), "set SLUICE_TOKEN to a random text, such as the output of 'openssl rand -hex 16'")
}
