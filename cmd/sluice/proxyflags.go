package main

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/proxy"
	"github.com/sluice/sluice/internal/proxy/monitor"
)

const (
	defaultMaxWaiting = 20_000
	defaultProxyWait  = 10 * time.Minute // the longest timeout that SDKs have by default

	// standardOutput is the value of --usage-log that names no file.
	standardOutput = "-"
)

// proxyFlags are the flags that serve and exec share.
type proxyFlags struct {
	upstreams  []string
	tables     []upstreamTable // from the config file
	quota      quotaFlags
	usageLog   string
	maxWaiting int
	config     proxy.Config
}

func (p *proxyFlags) register(cmd *cobra.Command, upstreamUsage string) {
	p.config.MaxBody, p.config.MaxBuffered = proxy.DefaultMaxBody, proxy.DefaultMaxBuffered
	flags := cmd.Flags()
	flags.StringArrayVar(&p.upstreams, "upstream", nil, upstreamUsage)
	p.quota.register(cmd, defaultProxyWait)
	flags.StringVar(&p.usageLog, "usage-log", "",
		"append one JSON line for each call to this `file`; - is standard output")
	flags.IntVar(&p.maxWaiting, "max-waiting", defaultMaxWaiting, "most calls that may wait for one account")
	flags.Int64Var(&p.config.MaxCalls, "max-calls", proxy.DefaultMaxCalls,
		"most calls that may be open, waiting or in flight")
	flags.Var((*sizeFlag)(&p.config.MaxBody), "max-body", "largest request body")
	flags.Var((*sizeFlag)(&p.config.MaxBuffered), "max-buffered", "most memory for the bodies of all open calls")
	flags.DurationVar(&p.config.ClientTimeout, "client-timeout", proxy.DefaultClientTimeout,
		"how long a caller may stall while sending or receiving")
	flags.SortFlags = false
}

func (p *proxyFlags) check() error {
	if p.quota.maxWait <= 0 {
		return usagef("--max-wait must be positive, such as 30s or 2h")
	}
	if p.maxWaiting <= 0 || p.config.MaxCalls <= 0 || p.config.ClientTimeout <= 0 {
		return usagef("--max-waiting, --max-calls and --client-timeout must be positive")
	}
	return nil
}

// sizeFlag is a number of bytes, such as 64MiB.
type sizeFlag int64

func (f *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt {
		return errors.New("not a size such as 500kB, 64MiB or 2GB")
	}
	*f = sizeFlag(n)
	return nil
}

func (f *sizeFlag) String() string { return humanize.IBytes(uint64(*f)) }

func (*sizeFlag) Type() string { return "size" }

// proxySummary tells what a proxy did, in one line.
func proxySummary(t monitor.Totals) string {
	parts := []string{
		count(int(t.Calls), "call"),
		count(int(t.Input+t.Output), "token"),
		count(int(t.Results[monitor.Throttled]), "refusal") + " by the provider",
	}
	for _, part := range []struct {
		n            int64
		noun, phrase string
	}{
		{t.Results[monitor.Rejected], "call", " that it rejected"},
		{t.Results[monitor.Failed], "failed attempt", ""},
		{t.Results[monitor.Unsent], "call", " turned away unsent"},
		{t.Results[monitor.GaveUp] + t.Results[monitor.Abandoned], "caller", " that hung up"},
		{t.Results[monitor.Refused], "error", " from the proxy itself"},
	} {
		if part.n > 0 {
			parts = append(parts, count(int(part.n), part.noun)+part.phrase)
		}
	}
	mean := t.Waited / time.Duration(max(1, t.Waits))
	return fmt.Sprintf("%s; mean wait %s, longest %s", strings.Join(parts, ", "), roughly(mean), roughly(t.Longest))
}
