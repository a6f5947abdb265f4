package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/proxy"
)

// demoHost names the demo provider, whose calls never leave the process.
const demoHost = "demo.invalid"

// A route is an upstream, with the settings that it has for itself.
type route struct {
	proxy.Upstream
	// table is nil unless the config file describes the route.
	table *upstreamTable
	// explicit is set if --upstream gave its address.
	explicit bool
}

func (r route) ownLimits() []sluice.Limit {
	if r.table == nil {
		return nil
	}
	return r.table.limits
}

// simulated reports whether the only upstream is the demo provider.
func (p *proxyFlags) simulated() bool {
	names := slices.Clone(p.upstreams)
	for _, table := range p.tables {
		names = append(names, table.text())
	}
	return slices.Equal(names, []string{demo.Name})
}

// text returns the upstream as --upstream takes it.
func (t upstreamTable) text() string {
	if t.url == "" {
		return t.name
	}
	return t.name + "=" + t.url
}

// namedRoutes returns the routes of the config file and of --upstream. Where
// both name a route, the flag gives its address and the file its limits.
func (p *proxyFlags) namedRoutes() (routes []route, err error) {
	for _, table := range p.tables {
		upstream, err := p.parseUpstream(table.text(), "[[upstream]]")
		if err != nil {
			return nil, err
		}
		if indexOfRoute(routes, upstream.Name) >= 0 {
			return nil, usagef("two [[upstream]] tables have the name %s", upstream.Name)
		}
		routes = append(routes, route{Upstream: upstream, table: &table})
	}
	seen := map[string]bool{}
	for _, text := range p.upstreams {
		upstream, err := p.parseUpstream(text, "--upstream")
		if err != nil {
			return nil, err
		}
		if seen[upstream.Name] {
			return nil, usagef("--upstream names %s twice", upstream.Name)
		}
		seen[upstream.Name] = true
		if i := indexOfRoute(routes, upstream.Name); i >= 0 {
			routes[i].Upstream = upstream
		} else {
			routes = append(routes, route{Upstream: upstream, explicit: strings.Contains(text, "=")})
		}
	}
	return routes, nil
}

// parseUpstream reads NAME[=URL], which source names in errors.
func (p *proxyFlags) parseUpstream(text, source string) (proxy.Upstream, error) {
	if p.simulated() {
		return proxy.NewUpstream(demo.Name, "http://"+demoHost+"/v1")
	}
	if text == demo.Name {
		return proxy.Upstream{}, usagef("the upstream demo cannot be combined with another")
	}
	name, address, explicit := strings.Cut(text, "=")
	name = strings.ToLower(strings.TrimSpace(name))
	err := proxy.CheckName(name)
	if err != nil {
		return proxy.Upstream{}, usagef("%s: %w", source, err)
	}
	if !explicit {
		address, source, err = findAddress(name)
		if err != nil {
			return proxy.Upstream{}, err
		}
	}
	upstream, err := proxy.NewUpstream(name, address)
	if err != nil {
		return upstream, usagef("%s: %w", source, err)
	}
	// Node's AzureOpenAI client is pointed at a company's gateway in this way.
	upstream.TakesAzure = !explicit && strings.Contains(upstream.Path()+"/", "/openai/")
	return upstream, nil
}

func indexOfRoute(routes []route, name string) int {
	return slices.IndexFunc(routes, func(r route) bool { return r.Name == name })
}

// withDefaultRoutes adds the known providers. It ignores the SDKs' variables,
// which may well point at this proxy. It leaves out the servers of this
// machine, since callers elsewhere should reach those only if they are named.
func withDefaultRoutes(routes []route) ([]route, error) {
	for _, p := range provider.All() {
		if p.BaseURL == "" || p.Local || indexOfRoute(routes, p.Name) >= 0 {
			continue
		}
		upstream, err := proxy.NewUpstream(p.Name, p.BaseURL)
		if err != nil {
			return nil, err
		}
		routes = append(routes, route{Upstream: upstream})
	}
	return routes, nil
}

// findAddress returns the address in the SDK's variable or a framework's, or else the provider's own.
func findAddress(name string) (address, source string, err error) {
	variable, _ := baseURLVariable(name)
	for _, source := range append([]string{variable}, frameworkVariables[name]...) {
		if address := os.Getenv(source); address != "" {
			return address, source, nil
		}
	}
	if p, known := provider.Lookup(name); known && p.BaseURL != "" {
		return p.BaseURL, name, nil
	}
	var names []string
	for _, p := range provider.All() {
		if p.BaseURL != "" {
			names = append(names, p.Name)
		}
	}
	return "", "", withHint(usagef("no address is known for the upstream %s", name),
		"use --upstream %s=URL or set %s; these need no URL: %s", name, variable, strings.Join(names, ", "))
}

// baseURLVariable returns the variable that holds an upstream's address, and
// whether an SDK reads it unasked. It never borrows another provider's
// variable, which would send that provider's key to this one.
func baseURLVariable(name string) (variable string, automatic bool) {
	if p, known := provider.Lookup(name); known {
		variable = p.BaseURLVar
	}
	return cmp.Or(variable, variableName(name)+"_BASE_URL"), variable != ""
}
