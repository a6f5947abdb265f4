//go:build unix

package main

import (
	"database/sql"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestTheCommandsForResultsWork(t *testing.T) {
	runPage(t, "docs/results.md", `exec sh -ex page.sh
stdout -count=59 '^\d+,(yes|no)$'
exists labelled.parquet
`)
}

func TestTheCommandsForJudgingWork(t *testing.T) {
	runPage(t, "docs/judging.md", `exec sh -ex page.sh
stdout -count=3 '^accuracy .* of 3\d rows$'
stdout '^second '
stdout '"agreement"'
`)
}

func TestTheCommandsForFoldersWork(t *testing.T) {
	runScript(t, "simulate\nexec sh -ex page.sh\ncalls 2\nexists notes.db scans.db\n", map[string][]byte{
		"page.sh": []byte(shellBlocks(t, "../../docs/folders.md")), "notes/a.md": []byte("A note."),
		"scans/march/a.png": picture(10), "scans/list.txt": []byte("No picture."),
	})
}

func TestTheNightlyJobWorks(t *testing.T) {
	url := testserver.StartPostgres(t).URL
	db, err := sql.Open("pgx", url)
	must(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE tickets AS SELECT id, now() - id * interval '20 hours' AS opened, 'No. ' || id AS text
		FROM generate_series(1, 5) AS id`)
	must(t, err)
	runPage(t, "docs/nightly.md", "env DATABASE_URL="+url+`
exec sh -ex page.sh
calls 2
rm tickets.sluice
exec sh -ex page.sh
calls 0
exec sluice status job.toml
stdout '2 answered'
`)
}
