package storetest

import (
	"context"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/testkit/testserver"
	"github.com/sluice/sluice/redisstore"
)

// A backend is an empty place where logs are kept.
type backend struct {
	t     *testing.T
	place string // It is a directory, a Redis URL, or empty for memory.
	wipe  func()
	// dump returns all that is stored, names included.
	dump func() string
}

type backends map[string]func(*testing.T) backend

var (
	sharedBackends = backends{"file": fileBackend, "redis": redisBackend}
	allBackends    = backends{"file": fileBackend, "redis": redisBackend, "memory": memoryBackend}
)

// conform runs each test on each kind of backend.
func conform(t *testing.T, kinds backends, tests map[string]func(*testing.T, backend)) {
	for kind, newBackend := range kinds {
		for name, test := range tests {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, newBackend(t))
			})
		}
	}
}

func memoryBackend(t *testing.T) backend { return backend{t: t} }

func fileBackend(t *testing.T) backend {
	dir := t.TempDir()
	dump := func() string {
		var all strings.Builder
		names, err := fs.Glob(os.DirFS(dir), "*")
		check(t, err)
		for _, name := range names {
			content, err := fs.ReadFile(os.DirFS(dir), name)
			check(t, err)
			all.WriteString(name + string(content))
		}
		return all.String()
	}
	return backend{t: t, place: dir, wipe: func() { os.RemoveAll(dir) }, dump: dump}
}

func redisBackend(t *testing.T) backend {
	server := testserver.StartRedis(t)
	dump := func() string {
		var all strings.Builder
		for key := range strings.FieldsSeq(server.Do("KEYS", "sluice:v*")) {
			all.WriteString(key + server.Do("LRANGE", key, "0", "-1"))
		}
		return all.String()
	}
	return backend{t: t, place: server.URL, wipe: func() { server.Do("FLUSHALL") }, dump: dump}
}

// open returns a store that shares nothing with the others but its place.
func (b backend) open() sluice.Store {
	if b.place == "" {
		return nil
	}
	store, err := openStore(b.place)
	check(b.t, err)
	b.t.Cleanup(func() { store.Close() })
	return store
}

type closingStore interface {
	sluice.Store
	ActiveAccounts(ctx context.Context, within time.Duration) ([]string, error)
	Delete(ctx context.Context, account string) error
	Close() error
}

func openStore(place string) (closingStore, error) {
	if strings.HasPrefix(place, "redis://") {
		return redisstore.Open(place)
	}
	return filestore.Open(place, nil)
}
