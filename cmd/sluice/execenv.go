package main

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/proxy"
)

// frameworkVariables are those that LangChain or LiteLLM prefer to the SDK's own, and that take the same address.
var frameworkVariables = map[string][]string{
	"openai":    {"OPENAI_API_BASE"},
	"anthropic": {"ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"},
}

// A redirect is a route with the variables that lead a command's clients to it.
type redirect struct {
	route
	provider  string // as --upstream named it
	variables []string
}

// redirectsOf gives each route its variables. One that holds another address keeps it, behind a route of its own,
// so that no key goes to a host that it was not meant for.
func redirectsOf(routes []route) (redirects []redirect, err error) {
	for _, r := range routes {
		name := r.Name
		if r.Host() == demoHost {
			name, r.explicit = "openai", true
		}
		variable, _ := baseURLVariable(name)
		first := len(redirects)
		redirects = append(redirects, redirect{r, r.Name, []string{variable}})
		for _, other := range otherVariables(name) {
			own, err := proxy.NewUpstream(strings.ToLower(other), cmp.Or(os.Getenv(other), r.Address()))
			overruled := r.explicit && (err != nil || own.Host() != r.Host())
			switch {
			case overruled || own.Address() == r.Address():
				redirects[first].variables = append(redirects[first].variables, other)
			case err != nil:
				return nil, usagef("%s: %w", other, err)
			default:
				redirects = append(redirects, redirect{route{Upstream: own}, r.Name, []string{other}})
			}
		}
	}
	return redirects, nil
}

// otherVariables returns the variables to redirect besides the SDK's. Frameworks disagree on the path in those of
// other providers, such as GROQ_API_BASE, so one that is not set stays so.
func otherVariables(name string) []string {
	variable := variableName(name) + "_API_BASE"
	if _, known := provider.Lookup(name); known && frameworkVariables[name] == nil && os.Getenv(variable) != "" {
		return []string{variable}
	}
	return frameworkVariables[name]
}

// routesVariable tells a job under exec where the proxy's addresses lead, since their ports differ each time. It holds
// a query string, in which each such address has its upstream's.
const routesVariable = "SLUICE_EXEC_ROUTES"

// upstreamOf returns where an address leads if it is that of a proxy around this process, and otherwise the address.
func upstreamOf(address string) string { return cmp.Or(inheritedRoutes().Get(address), address) }

func inheritedRoutes() url.Values {
	routes, _ := url.ParseQuery(os.Getenv(routesVariable)) // What cannot be read leads nowhere.
	return routes
}

// baseURL returns what the variables are set to, for a proxy at address.
func (r redirect) baseURL(address net.Addr) string {
	return fmt.Sprintf("http://%s%s", address, r.Path())
}

// announce returns the settings that point the variables at the proxy's address, and says what they do.
func (r redirect) announce(address net.Addr) (env []string) {
	for _, variable := range r.variables {
		env = append(env, variable+"="+r.baseURL(address))
	}
	variables := strings.Join(r.variables, ", ")
	if r.Host() == demoHost {
		notef("openai calls go to the demo provider, through %s", variables)
		return append(env, "OPENAI_API_KEY="+demo.Name)
	}
	notef("%s calls go to %s, through %s", r.provider, r.Address(), variables)
	if _, automatic := baseURLVariable(r.Name); !automatic && r.Name == r.provider {
		notef("no SDK is known to read %s: the program must pass it as its client's base URL", r.variables[0])
	}
	return env
}

// bypassHTTPProxy returns the variables that keep calls to loopback away from
// a configured HTTP proxy. Python would send them there, keys in the clear.
func bypassHTTPProxy() []string {
	configured := slices.ContainsFunc([]string{"http_proxy", "all_proxy"}, func(name string) bool {
		return os.Getenv(name) != "" || os.Getenv(strings.ToUpper(name)) != ""
	})
	hosts := cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))
	if !configured || hosts == "*" {
		return nil
	}
	hosts = strings.TrimPrefix(hosts+",127.0.0.1", ",")
	return []string{"no_proxy=" + hosts, "NO_PROXY=" + hosts}
}
