package engine

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAJournalIsDurableWhateverItsName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "50% of #1 & 리뷰.db")
	j, err := Open(path)
	must(t, err)
	defer j.Close()
	var mode string
	var synchronous int
	must(t, j.DB().QueryRow(`SELECT * FROM pragma_journal_mode, pragma_synchronous`).Scan(&mode, &synchronous))
	if _, err := os.Stat(path); err != nil || mode != "wal" || synchronous != 2 {
		t.Errorf("%v, journal_mode %s, synchronous %d", err, mode, synchronous)
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	text, database := filepath.Join(t.TempDir(), "text.db"), filepath.Join(t.TempDir(), "other.db")
	must(t, os.WriteFile(text, []byte(strings.Repeat("some notes\n", 100)), 0o600))
	db, err := OpenDB(database, "rwc")
	must(t, err)
	_, err = db.Exec(`CREATE TABLE results (x)`)
	must(t, errors.Join(err, db.Close()))

	for _, path := range []string{text, database} {
		before, _ := os.ReadFile(path)
		_, err := Open(path)
		if after, _ := os.ReadFile(path); !errors.Is(err, ErrForeign) || !bytes.Equal(before, after) {
			t.Errorf("%s: %v; unchanged: %v", filepath.Base(path), err, bytes.Equal(before, after))
		}
	}
}

func TestMigrationsRunOnceAndWhollyOrNotAtAll(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.db")
	j, err := Open(path)
	must(t, err)
	defer j.Close()

	next := append(slices.Clone(migrations), `ALTER TABLE sluice_journal ADD COLUMN extra`)
	if err := migrate(j.DB(), append(slices.Clone(next), `NOT SQL`)); err == nil {
		t.Fatal("a broken migration succeeded")
	}
	must(t, migrate(j.DB(), next))
	must(t, migrate(j.DB(), next))
	if _, err := OpenReadOnly(path); !errors.Is(err, ErrTooNew) {
		t.Errorf("opening a later schema gave %v", err)
	}
}

func TestTheLockLeavesNoFileBehind(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.db")
	for range 2 {
		unlock, err := lock(path)
		must(t, err)
		if _, err := lock(path); !errors.Is(err, ErrLocked) || !Locked(path) {
			t.Errorf("a second lock gave %v", err)
		}
		must(t, unlock())
	}
	if _, err := os.Stat(lockPath(path)); Locked(path) || err == nil && filepath.Separator == '/' {
		t.Error("the lock remains")
	}
}
