package main

import (
	"errors"
	"net"
	"strings"
)

// reload reads the config file again, and returns the settings that are then in force.
func (c *serveCommand) reload(server *runningProxy, first, current *serveFlags) *serveFlags {
	if c.configPath == "" {
		return current
	}
	next, routes, err := c.load(true)
	if err == nil {
		err = server.reload(&next.proxyFlags, routes)
	}
	if err != nil {
		server.Monitor().ReportReload(err, fixedChanges(first, current))
		notef("the old settings stay, because the reload failed: %v", err)
		return current
	}
	names := fixedChanges(first, next)
	server.Monitor().ReportReload(nil, names)
	notef("reloaded %s", c.configPath)
	if len(names) > 0 {
		notef("warning: only a restart changes %s", strings.Join(names, ", "))
	}
	return next
}

// reload applies all that can change while the proxy runs, or else nothing.
func (r *runningProxy) reload(p *proxyFlags, routes []route) error {
	if p.simulated() != r.first.simulated() {
		return errors.New("only a restart changes between the demo provider and real ones")
	}
	err := errors.Join(p.check(), checkToken(p.config.Token, r.address.(*net.TCPAddr)))
	if err != nil {
		return err
	}
	config, err := r.prepare(p, routes)
	if err != nil {
		return err
	}
	r.Reload(config)
	return nil
}

// fixedChanges names the settings that differ although no reload can change them.
func fixedChanges(first, next *serveFlags) (names []string) {
	for _, setting := range []struct {
		name    string
		changed bool
	}{
		{"listen", next.listen != first.listen},
		{"store", next.quota.store != first.quota.store},
		{"account", next.quota.account != first.quota.account},
		{"max-wait", next.quota.maxWait != first.quota.maxWait},
		{"max-waiting", next.maxWaiting != first.maxWaiting},
		{"client-timeout", next.config.ClientTimeout != first.config.ClientTimeout},
	} {
		if setting.changed {
			names = append(names, setting.name)
		}
	}
	return names
}
