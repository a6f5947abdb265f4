package main

import (
	"context"
	"path/filepath"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/limiter/quota"
)

func init() {
	scriptCommands["spend"] = spend
	scriptCommands["newerrecord"] = newerRecord
}

func scriptStore(ts *testscript.TestScript) *filestore.Store {
	store, err := filestore.Open(filepath.Join(ts.Getenv("HOME"), ".local", "state", "sluice"), nil)
	ts.Check(err)
	ts.Defer(func() { store.Close() })
	return store
}

// spend ACCOUNT USER TIER LIMIT... makes one call as a process named "app", which goes on running.
func spend(ts *testscript.TestScript, _ bool, args []string) {
	config := sluice.Config{Store: scriptStore(ts), Account: args[0], Name: "app"}
	for _, text := range args[3:] {
		limit, err := sluice.ParseLimit(text)
		ts.Check(err)
		config.Limits = append(config.Limits, limit)
	}
	limiter, err := sluice.New(config)
	ts.Check(err)
	ts.Defer(func() { limiter.Close() })
	ts.Check(limiter.Wait(context.Background(), sluice.Request{User: args[1], Tier: args[2], Input: 7}))
}

// newerrecord ACCOUNT writes to an account as a later release would.
func newerRecord(ts *testscript.TestScript, _ bool, args []string) {
	write := sluice.Write{Record: []byte{quota.Version + 1}, Keep: time.Hour}
	_, err := scriptStore(ts).Append(context.Background(), args[0], write)
	ts.Check(err)
}
