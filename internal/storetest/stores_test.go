package storetest

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/filestore"
	"github.com/sluice/sluice/internal/testserver"
	"github.com/sluice/sluice/redisstore"
)

type closingStore interface {
	sluice.Store
	Close() error
}

// openStore takes a Redis URL or a directory.
func openStore(place string) (closingStore, error) {
	if strings.HasPrefix(place, "redis") {
		return redisstore.Open(place)
	}
	return filestore.Open(place, nil)
}

func opener(t *testing.T, place string) func() sluice.Store {
	return func() sluice.Store {
		store, err := openStore(place)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close() })
		return store
	}
}

func fileBackend(t *testing.T) Backend {
	dir := t.TempDir()
	return Backend{Open: opener(t, dir), Wipe: func() { os.RemoveAll(dir) }}
}

func redisBackend(t *testing.T) Backend {
	server := testserver.StartRedis(t)
	return Backend{Open: opener(t, server.URL), Wipe: func() { server.Do("FLUSHALL") }}
}

func TestLog(t *testing.T) {
	t.Run("file", func(t *testing.T) { Log(t, fileBackend) })
	t.Run("redis", func(t *testing.T) { Log(t, redisBackend) })
}
