package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// blocks returns the code that a page shows in one language.
func blocks(t *testing.T, path, language string) string {
	var code strings.Builder
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(readFile(t, path), -1) {
		code.Write(block[1])
	}
	return code.String()
}

// shellBlocks returns the commands that a page shows. One whose comment says that it fails must do so.
func shellBlocks(t *testing.T, path string) string {
	testserver.Need(t, "sh", "the docs are written for a POSIX shell")
	failing := regexp.MustCompile(`(?m)^(.*?) +# exits (\d).*$`)
	return failing.ReplaceAllString(blocks(t, path, "sh"), `if $1; then exit 1; else test $$? = $2; fi`)
}

// runPage runs a script in a folder that has a page's commands as page.sh, its job file, and the example reviews.
func runPage(t *testing.T, page, script string) {
	path, reviews := filepath.Join("..", "..", page), readFile(t, "../../examples/reviews.csv")
	commands := strings.ReplaceAll(shellBlocks(t, path), "go run ./cmd/sluice", "sluice")
	runScript(t, "simulate\n"+script, map[string][]byte{
		"page.sh": []byte(commands), "job.toml": []byte(blocks(t, path, "toml")),
		"reviews.csv": reviews, "examples/reviews.csv": reviews,
	})
}

func TestTheCommandsInTheReadmeWork(t *testing.T) {
	runPage(t, "README.md", `exec sh -ex page.sh
stderr -count=2 '59 answered, 1 skipped'
stderr '^packs +up to 25 rows'
calls 58
exists examples/reviews.db labelled.xlsx
`)
}

func TestTheCommandsInTheJobGuideWork(t *testing.T) {
	runPage(t, "docs/batch.md", "env DATABASE_URL="+testserver.StartPostgres(t).URL+`
exec sh -ex page.sh
# 58 requests, one added row, all 61 rows under the prompt that names the product.
calls 120
exists labelled.xlsx
`)
}

func TestTheCommandsForTypedAnswersWork(t *testing.T) {
	runPage(t, "docs/fields.md", `exec sh -ex page.sh
calls 117
exists faults.parquet
sql chats.db 'SELECT count(helpful) FROM results'
stdout '^1$'
`)
}

func TestTheCommandsForOtherRequestsWork(t *testing.T) {
	runPage(t, "docs/other-apis.md", `exec sh -ex page.sh
calls 59
exists replies.jsonl german.csv
`)
}

func TestTheRecipesWork(t *testing.T) {
	vote := strings.TrimSpace(blocks(t, "../../docs/recipes.md", "sql"))
	runPage(t, "docs/recipes.md", `mkdir reports
rows reports/long.txt 5000
rows reports/short.txt 1
exec sh -ex page.sh
sql votes.db 'SELECT count(mood) FROM (`+vote+`)'
stdout '^59$'
sql parts.db 'SELECT max(chunk) FROM results'
stdout '^6$'
sql summaries.db 'SELECT count(output) FROM results'
stdout '^2$'
sql judged.db 'SELECT count(polite) FROM results'
stdout '^59$'
`)
}

func TestTheCommandsForMoreRowsWork(t *testing.T) {
	runPage(t, "docs/more-rows.md", `exec sh -ex page.sh
stderr '^calls +1 sent'
stderr '^packs +up to \d+ rows'
sql vectors.db 'SELECT count(embedding) FROM results'
stdout '^59$'
sql packed.db 'SELECT max(c.items) FROM sluice_items JOIN sluice_calls c ON c.id = call'
stdout '^1$'
`)
}

func TestTheCommandsForSeveralTargetsWork(t *testing.T) {
	runPage(t, "docs/targets.md", `env LOCAL_URL=$API_URL
exec sh -ex page.sh
calls 58
sql reviews.db 'SELECT count(*) FROM results WHERE model IN (''groq/openai/gpt-oss-20b'', ''openai/gpt-5-mini'')'
stdout '^59$'
exec sluice run job.toml
calls 0
`)
}

func TestAJobFileIsTheSameJobAsItsFlags(t *testing.T) {
	runPage(t, "docs/job-file.md", `exec sh -ex page.sh
stdout 'labelled.db is finished'
calls 58
env FIELD=sentiment:positive|neutral|negative
env MODEL=openai/gpt-oss-20b
env PROMPT='Review: {{text}}'
env OTHER=summary:text
env OUT=labelled.db
exec sluice run reviews.csv --provider groq --model $MODEL --prompt $PROMPT --field $FIELD --field $OTHER -o $OUT
calls 0
`)
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^a-z0-9 -]`)
	for _, page := range append(pages, "../../README.md", "../../CHANGELOG.md") {
		for _, m := range link.FindAllStringSubmatch(string(readFile(t, page)), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			_, err := os.Stat(target)
			found := err == nil && m[2] == ""
			if err == nil && m[2] != "" {
				for _, h := range heading.FindAllStringSubmatch(string(readFile(t, target)), -1) {
					anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
					found = found || anchor == m[2]
				}
			}
			if !found {
				t.Errorf("%s has a dead link: %s", filepath.Base(page), m[0])
			}
		}
	}
}
