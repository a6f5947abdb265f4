package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/proxy"
	"github.com/sluice/sluice/internal/proxy/monitor"
	"github.com/sluice/sluice/sluicehttp"
)

// A runningProxy is a server that answers in the background, with all that it holds open.
type runningProxy struct {
	*proxy.Server
	// failed receives the error of the first listener that breaks.
	failed chan error

	first      proxyFlags // has the settings that no reload changes
	address    net.Addr
	base       http.RoundTripper
	store      sluice.Store
	closeStore func() error
	usageLog   *monitor.UsageLog
	// transports never lose a member, so that a route that is removed and then
	// added again finds its spend.
	transports map[quotaName]*sluicehttp.Transport
}

// A quotaName tells which routes share their accounts, and so a transport.
type quotaName struct{ host, account string }

// start serves the routes and the status page on listener.
func (p *proxyFlags) start(listener net.Listener, routes []route) (*runningProxy, error) {
	err := p.check()
	if err != nil {
		return nil, err
	}
	r := &runningProxy{
		failed: make(chan error, 1), first: *p, address: listener.Addr(),
		base: sluicehttp.NewBase(), transports: map[quotaName]*sluicehttp.Transport{},
	}
	store := p.quota.store
	if p.simulated() {
		notef("the demo provider is simulated: its answers are synthetic, and no call leaves this machine")
		r.base = demo.New(0)
		store = cmp.Or(store, memoryStore) // Its quota ends with this process.
	}
	r.store, r.closeStore, err = store.open()
	if err != nil {
		return nil, err
	}
	r.usageLog = monitor.NewUsageLog(slog.Default())
	config, err := r.prepare(p, routes)
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	r.Server = proxy.New(config)
	r.serve(listener, "")
	return r, nil
}

// serve answers on listener for one route, or for all if name is empty.
func (r *runningProxy) serve(listener net.Listener, name string) {
	go func() {
		err := r.ServeRoute(listener, name)
		if err != nil {
			select {
			case r.failed <- err:
			default:
			}
		}
	}()
}

// prepare opens the usage log, gives each route a transport with its limits,
// and returns the server's config. After an error, nothing has changed.
func (r *runningProxy) prepare(p *proxyFlags, routes []route) (proxy.Config, error) {
	config := p.config
	for _, route := range routes {
		if strings.Replace(route.Host(), "localhost", "127.0.0.1", 1) == r.address.String() {
			return config, usagef("the upstream %s is this proxy's own address; give the provider's", route.Name)
		}
	}
	err := r.usageLog.Open(p.usageLog)
	if err != nil {
		return config, usagef("cannot open the usage log: %w", err)
	}
	config.UsageLog, config.Store = r.usageLog, r.store

	ownLimits := map[quotaName][]sluice.Limit{}
	for _, route := range routes {
		name := r.quotaOf(route, ownLimits)
		if _, shared := ownLimits[name]; !shared {
			ownLimits[name] = route.ownLimits()
		}
		route.Transport, route.Limits = r.transport(name), slices.Concat(p.quota.limits, ownLimits[name])
		config.Upstreams = append(config.Upstreams, route.Upstream)
	}
	for name, limits := range ownLimits {
		err = r.transports[name].SetLimits(slices.Concat(p.quota.limits, limits)...)
		if err != nil {
			return config, fmt.Errorf("the limits of %s: %w", name.host, err)
		}
	}
	return config, nil
}

// quotaOf names a route's quota. Routes to one host share theirs, so that a second
// route is no way around a limit. But each table of the config file has limits of
// its own, so a further table for a host is counted apart, and stays so after a reload.
func (r *runningProxy) quotaOf(route route, earlier map[quotaName][]sluice.Limit) quotaName {
	name := quotaName{route.Host(), r.first.quota.account}
	if route.table == nil {
		return name
	}
	name.account = cmp.Or(route.table.account, name.account)
	apart := quotaName{name.host, strings.TrimPrefix(name.account+"-"+route.Name, "-")}
	if _, taken := earlier[name]; taken || r.transports[apart] != nil {
		return apart
	}
	return name
}

func (r *runningProxy) transport(name quotaName) *sluicehttp.Transport {
	if r.transports[name] == nil {
		r.transports[name] = &sluicehttp.Transport{
			Base: r.base, Store: r.store, Account: name.account, Name: proxy.ProcessName(),
			MaxWait: r.first.quota.maxWait, MaxWaiting: r.first.maxWaiting,
		}
	}
	return r.transports[name]
}

// close is called after Shutdown.
func (r *runningProxy) close() error {
	errs := []error{r.usageLog.Close()}
	for _, transport := range r.transports {
		errs = append(errs, transport.Close())
	}
	return errors.Join(append(errs, r.closeStore())...)
}
