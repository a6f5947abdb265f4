package job

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job/internal/buy"
)

// The values that a zero field of a [Spec] stands for.
const (
	DefaultTable = "results"
	// DefaultPriority lets the calls of a live application on the same quota go first.
	DefaultPriority = -1
	// DefaultMaxWait sits out a daily limit, with its margin.
	DefaultMaxWait = 25 * time.Hour
	DefaultTimeout = 10 * time.Minute
)

// Demo is the name of a simulated provider that needs no key and no model.
const Demo = "demo"

// A Spec says what a job is. A first job needs Input, Provider, Model and Prompt.
//
// Each field's tag gives its name in a job file and in [Spec.Set]. In URL, Body, Headers, Params, Input, Out,
// Store and any base URL, {{env:NAME}} stands for a secret in that environment variable. It is never stored or
// shown, and is no part of an answer's key.
type Spec struct {
	// Input is a file, a folder, a glob, a SQLite file or a postgres:// URL with a Query, or "-" for
	// [Options.Stdin].
	Input string `json:"input,omitzero" is:"path"`
	Query string `json:"query,omitzero"`
	// Format overrides the input's extension, and "files" makes a row of each file of a folder, even if they are
	// the parts of a table. Encoding names that of a text file, and Sheet one in a workbook.
	Format   string `json:"format,omitzero"`
	Encoding string `json:"encoding,omitzero"`
	Sheet    string `json:"sheet,omitzero"`
	// Columns names the columns of a file that has no header.
	Columns []string `json:"columns,omitzero" is:"commas"`
	// SkipRows passes over so many rows under the header.
	SkipRows int `json:"skip-rows,omitzero"`
	// TrustQuotes reads a quoted cell as one, even if its lines look like rows.
	TrustQuotes bool `json:"trust-quotes,omitzero"`
	// Key names the column that identifies a row. Results then accumulate: a row that is absent from this
	// input stays.
	Key string `json:"key,omitzero"`
	// Chunk is COLUMN=N, for a row for each piece of at most N characters of that column.
	Chunk string `json:"chunk,omitzero" is:"filled"`
	// Repeat makes so many rows of each, every one with an answer of its own.
	Repeat int `json:"repeat,omitzero" is:"positive"`
	// KeepDuplicates makes a call for each row, even if another asks the same.
	KeepDuplicates bool `json:"keep-duplicates,omitzero"`

	// Prompt is sent for each row, with {{name}} standing for a column. PromptFile and SystemFile hold the two
	// texts instead. With no Prompt, Embed or URL, the input must be requests in the OpenAI Batch format.
	Prompt     string `json:"prompt,omitzero" is:"filled"`
	PromptFile string `json:"prompt-file,omitzero" is:"path"`
	System     string `json:"system,omitzero"`
	SystemFile string `json:"system-file,omitzero" is:"path"`
	// Embed is the text to embed for each row.
	Embed string `json:"embed,omitzero" is:"filled"`
	// Attach has the path of each image or PDF that goes with a row's prompt. The paths must stay within the
	// input's folder or an AttachRoot. A "{{column}}" may also hold the file's bytes.
	Attach     []string `json:"attach,omitzero"`
	AttachRoot []string `json:"attach-root,omitzero" is:"path"`
	// Fields are typed columns to ask for, such as "summary:text", "mood:good|bad", "intent:@labels.txt"
	// or "topics:list of a|b|c". A ? after the type lets the answer be null. Schema is a JSON Schema instead,
	// or the file that holds one.
	Fields []string `json:"field,omitzero"`
	Schema string   `json:"schema,omitzero"`
	// Structured is how fields are asked for: "schema", "json" or "prompt". By default it is found out.
	Structured  string   `json:"structured,omitzero"`
	Temperature *float64 `json:"temperature,omitzero"`
	// Params are further request fields, such as "top_p=0.9".
	Params []string `json:"param,omitzero"`
	// MaxTokens is the cap on one row's answer, sent as given. By default the job chooses it.
	MaxTokens int `json:"max-tokens,omitzero" is:"positive"`
	// Pack is the number of rows in one call. More than one can change the answers.
	Pack Pack `json:"pack,omitzero"`

	// URL calls any JSON API instead of a model, with a POST of Body or else a GET. Extract is the path of the
	// answer in the reply.
	URL     string `json:"url,omitzero"`
	Body    string `json:"body,omitzero"`
	Extract string `json:"extract,omitzero"`
	// Headers, such as "X-Team: search", are sent to URL or to Provider, and to no other target.
	Headers []string `json:"header,omitzero"`

	// Provider and Model say where to buy the answers. These fields are those of a [Target].
	Provider string `json:"provider,omitzero"`
	Model    string `json:"model,omitzero"`
	BaseURL  string `json:"base-url,omitzero"`
	KeyEnv   string `json:"key-env,omitzero"`
	// Limits and the prices also hold for each other target that has none of its own.
	Limits      []sluice.Limit `json:"limit,omitzero"`
	PriceIn     *float64       `json:"price-in,omitzero"`
	PriceCached *float64       `json:"price-cached,omitzero"`
	PriceOut    *float64       `json:"price-out,omitzero"`
	// Targets are used side by side with Provider. Fallbacks get only what those cannot do.
	Targets   []Target `json:"target,omitzero"`
	Fallbacks []Target `json:"fallback,omitzero"`
	// BatchAPI buys through the provider's Batch API. With a Deadline, what is not done in time is bought live.
	BatchAPI bool          `json:"batch-api,omitzero"`
	Deadline time.Duration `json:"deadline,omitzero" is:"positive"`

	// Budget needs the prices.
	Budget Budget `json:"budget,omitzero"`
	// Attempts is how often a row is tried. Rate limits and outages use none. The default is 5.
	Attempts int `json:"attempts,omitzero" is:"positive"`
	// Timeout bounds one reply, and MaxWait one pause or outage.
	Timeout time.Duration `json:"timeout,omitzero" is:"positive"`
	MaxWait time.Duration `json:"max-wait,omitzero" is:"positive"`
	// Store shares the quota: "memory", a redis:// URL, or by default the files of this user's processes.
	Store string `json:"store,omitzero"`
	// Account makes all keys for a provider one account of this name.
	Account  string `json:"account,omitzero"`
	Priority *int   `json:"priority,omitzero"`

	// Out is a file, a postgres:// URL, or "-" for [Options.Stdout]. By default it is Input with the extension .db.
	Out   string `json:"out,omitzero" is:"path"`
	Table string `json:"table,omitzero" is:"filled"`
	// Journal is the file that keeps the job. By default it is Out, or lies beside that.
	Journal string `json:"journal,omitzero" is:"path"`
	// NoFormulaGuard writes CSV text as it is, even if a spreadsheet would run it as a formula.
	NoFormulaGuard bool `json:"no-formula-guard,omitzero"`

	// Sample does only the first so many rows or, with Random, so many from the whole input.
	Sample int  `json:"sample,omitzero" is:"positive"`
	Random bool `json:"random,omitzero"`
	// Redo goes ahead although new settings or another input outdate answers.
	Redo bool `json:"redo,omitzero"`
	// KeepGoing goes on although row after row fails, or packs change the answers.
	KeepGoing bool `json:"keep-going,omitzero"`
}

// A Target is a place to buy answers. Its text form is "PROVIDER/MODEL" or "PROVIDER/MODEL=URL".
type Target struct {
	Provider string `json:"provider,omitzero"`
	Model    string `json:"model,omitzero"`
	// BaseURL is the provider's address as its SDK takes it. By default it comes from the SDK's variable.
	BaseURL string `json:"base-url,omitzero"`
	// KeyEnv is the environment variable that holds the key, if it is not the provider's usual one.
	KeyEnv string `json:"key-env,omitzero"`
	// Limits are obeyed besides those that are learned.
	Limits []sluice.Limit `json:"limit,omitzero"`
	// The prices are those of a million tokens. Cached input costs PriceIn unless PriceCached is set.
	PriceIn     *float64 `json:"price-in,omitzero"`
	PriceCached *float64 `json:"price-cached,omitzero"`
	PriceOut    *float64 `json:"price-out,omitzero"`
}

// parseTarget does not repeat the text in its error, since the URL may hold a secret.
func parseTarget(text string) (t Target, err error) {
	text, t.BaseURL, _ = strings.Cut(text, "=")
	t.Provider, t.Model, _ = strings.Cut(strings.TrimSpace(text), "/")
	if t.Provider == "" || strings.Contains(t.Provider, ":") || t.Model == "" && t.Provider != Demo {
		return t, errors.New("PROVIDER/MODEL or PROVIDER/MODEL=URL, such as groq/openai/gpt-oss-20b")
	}
	return t, nil
}

// A Pack is the number of rows in one call. Its text form is that number, or "auto".
type Pack int

// AutoPack takes the smallest size, up to 25, that gains most of what packing can gain under the limits. It
// shrinks if the spot check finds that packing changes answers.
const AutoPack Pack = buy.AutoPack

func parsePack(text string) (Pack, error) {
	n, err := strconv.Atoi(text)
	switch {
	case text == "auto":
		return AutoPack, nil
	case err != nil || n < 1:
		return 0, errors.New("a number of rows, or auto")
	}
	return Pack(n), nil
}

// A Budget is the most that a job may cost, in the currency of its prices. Its text form is "5" or "5/run".
type Budget struct {
	Amount float64 `json:"amount"`
	// PerRun makes it the budget of each run, rather than of all runs together.
	PerRun bool `json:"per-run,omitzero"`
}

func parseBudget(text string) (b Budget, err error) {
	text, b.PerRun = strings.CutSuffix(text, "/run")
	b.Amount, err = strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(b.Amount > 0) || math.IsInf(b.Amount, 0) {
		return b, errors.New("a plain number above 0, such as 5, 0.25 or 5/run")
	}
	return b, nil
}
