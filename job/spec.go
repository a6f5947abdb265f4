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
// Its tags are the one table of settings, from which job files, flags and checks are derived; see [Setting]. In URL,
// Body, Headers, Params, Input, Out, Store and any base URL, {{env:NAME}} stands for a secret in that environment
// variable. It is never stored or shown, and is no part of an answer's key.
//
//nolint:lll // A tag cannot be wrapped.
type Spec struct {
	// Input is a file, a folder, a glob, a SQLite file or a postgres:// URL with a Query, or "-" for [Options.Stdin].
	Input string `json:"input,omitzero" is:"path,input"`

	// With no Prompt, Messages, Embed or URL, the input must be requests in the OpenAI Batch format.
	Provider string   `json:"provider,omitzero" group:"A first job needs only these" is:"shaping" help:"'name' of the provider: {providers}"`
	Model    string   `json:"model,omitzero" is:"shaping" help:"'name' of the model"`
	Prompt   string   `json:"prompt,omitzero" is:"filled,shaping" not:"embed,url" help:"'text' to send for each row, in which {{name}} stands for a column"`
	Fields   []string `json:"field,omitzero" is:"shaping" needs:"prompt,messages" not:"schema" help:"a typed column to ask for, as 'name:type': text, integer, number, boolean, list, a|b|c, 'list of a|b|c', or @file for a file of choices; a ? after the type allows null"`

	PromptFile string `json:"prompt-file,omitzero" group:"What to ask" is:"path,shaping" help:"read the prompt from a 'file'"`
	System     string `json:"system,omitzero" is:"shaping" needs:"prompt,messages" help:"system prompt 'text'"`
	SystemFile string `json:"system-file,omitzero" is:"path,shaping" help:"read the system prompt from a 'file'"`
	Messages   string `json:"messages,omitzero" is:"filled,shaping" not:"embed,url,pack" help:"send the conversation in this 'column', a list of role and content; a prompt follows it as the last turn"`
	// Schema may also be the JSON itself.
	Schema      string   `json:"schema,omitzero" is:"shaping" needs:"prompt,messages,url" help:"ask for answers that fit the JSON Schema in a 'file'"`
	Structured  string   `json:"structured,omitzero" needs:"prompt,messages" help:"the 'way' to ask for fields: auto, schema, json or prompt (default auto)"`
	Attach      []string `json:"attach,omitzero" is:"shaping" needs:"prompt" not:"pack" help:"send an image or PDF with each prompt: a 'path' such as {{path}}, or a {{column}} of bytes"`
	AttachRoot  []string `json:"attach-root,omitzero" is:"path,input" needs:"attach" help:"let attachments come from this 'folder' too, besides that of the input"`
	Embed       string   `json:"embed,omitzero" is:"filled,shaping" not:"url,max-tokens,target,fallback,repeat" help:"get an embedding of this 'text' for each row, instead of an answer to a prompt"`
	Temperature *float64 `json:"temperature,omitzero" is:"shaping" needs:"prompt,messages" help:"sampling temperature, as a 'number' (default: that of the provider)"`
	Params      []string `json:"param,omitzero" is:"shaping" secret:"param" needs:"prompt,messages,embed" help:"another request field, as 'name=value', such as top_p=0.9"`
	MaxTokens   int      `json:"max-tokens,omitzero" is:"positive" help:"cap on the answer to one row, as a 'number' of tokens (default: Sluice chooses)"`

	Pack      Pack          `json:"pack,omitzero" group:"More rows for less" needs:"prompt" help:"send 'N' rows in one call, or auto; this can change answers (default 1)"`
	Targets   []Target      `json:"target,omitzero" secret:"address" help:"also buy from this 'provider/model[=URL]', side by side with the first"`
	Fallbacks []Target      `json:"fallback,omitzero" secret:"address" help:"buy from this 'provider/model[=URL]' only what the others cannot do"`
	BatchAPI  bool          `json:"batch-api,omitzero" not:"target,fallback" help:"buy through the Batch API of the provider, at half the price"`
	Deadline  time.Duration `json:"deadline,omitzero" is:"positive,per-run" needs:"batch-api" help:"with the Batch API, be done within this 'time', with live calls if need be"`

	Sample int  `json:"sample,omitzero" group:"Money" is:"positive,per-run,input" help:"run only the first 'N' rows; their answers count towards the full run"`
	Random bool `json:"random,omitzero" is:"per-run,input" needs:"sample" help:"draw the sample from the whole input, always the same"`
	// The prices also hold for each other target that has none of its own, unless there is a Budget.
	PriceIn     *float64 `json:"price-in,omitzero" help:"'price' of a million input tokens"`
	PriceOut    *float64 `json:"price-out,omitzero" help:"'price' of a million output tokens"`
	PriceCached *float64 `json:"price-cached,omitzero" help:"'price' of a million cached input tokens (default: that of other input)"`
	Budget      Budget   `json:"budget,omitzero" help:"the most that all runs of the job may cost, as an 'amount'; 5/run is for each run"`
	Redo        bool     `json:"redo,omitzero" is:"per-run,input" help:"go ahead although new settings or another input outdate answers"`

	Query          string   `json:"query,omitzero" group:"Input" is:"input" help:"the 'SQL' that gives the rows of a database"`
	Key            string   `json:"key,omitzero" is:"input" needs:"prompt,messages,embed,url" not:"chunk,repeat" help:"the 'column' that identifies a row, so that results accumulate from run to run"`
	Format         string   `json:"format,omitzero" is:"input" help:"'format' of the input: {inputs}; files makes a row of each file of a folder (default: by its name)"`
	Columns        []string `json:"columns,omitzero" is:"commas,input" help:"column 'names' of a file that has no header, separated by commas"`
	Encoding       string   `json:"encoding,omitzero" is:"input" help:"'name' of the text encoding, such as cp949 (default: UTF-8)"`
	Sheet          string   `json:"sheet,omitzero" is:"input" help:"'name' of the sheet in a workbook"`
	SkipRows       int      `json:"skip-rows,omitzero" is:"input" help:"pass over 'N' rows under the header"`
	TrustQuotes    bool     `json:"trust-quotes,omitzero" is:"input" help:"read a quoted cell as one, even if its lines look like rows"`
	KeepDuplicates bool     `json:"keep-duplicates,omitzero" is:"input" help:"make a call for each row, even if another has the same prompt"`
	Chunk          string   `json:"chunk,omitzero" is:"filled,input" needs:"prompt,embed,url" help:"make a row of each piece of a long text, as 'column=N' with N the most characters"`
	Repeat         int      `json:"repeat,omitzero" is:"positive,input" needs:"prompt,messages,url" help:"make 'N' rows of each row, each with an answer of its own"`

	Out            string `json:"out,omitzero" group:"Results" is:"path" secret:"address" help:"'destination': a .db, {outputs} file, a postgres:// URL, or - for standard output (default: the input with the extension .db)"`
	Table          string `json:"table,omitzero" is:"filled,input" help:"'name' of the table in a database (default results)"`
	Journal        string `json:"journal,omitzero" is:"path,per-run,input" help:"the 'file' that keeps the job (default: the .db, or a file beside the results)"`
	Details        bool   `json:"details,omitzero" is:"input" help:"add columns with the model, time, tokens, cost, reasoning and logprobs of each answer"`
	NoFormulaGuard bool   `json:"no-formula-guard,omitzero" help:"write CSV text as it is, even if a spreadsheet would run it as a formula"`

	BaseURL string `json:"base-url,omitzero" group:"The provider and its quota" secret:"address" help:"the 'address' of the provider, as its SDK takes it"`
	KeyEnv  string `json:"key-env,omitzero" secret:"name" help:"the 'variable' that holds the key (default: that of the provider)"`
	// Headers go to URL or to Provider, and to no other target.
	Headers  []string       `json:"header,omitzero" secret:"header" help:"a request header, as 'Name:value'; write a secret as {{env:NAME}}"`
	Limits   []sluice.Limit `json:"limit,omitzero" is:"variable" help:"a 'limit' to obey besides those learned, such as 10/s or '250k tokens/m'"`
	Store    string         `json:"store,omitzero" is:"variable" secret:"address" help:"the 'store' that shares the quota: memory, or a redis:// URL (default: files that the processes of this user share)"`
	Account  string         `json:"account,omitzero" is:"variable" help:"count all API keys for a provider as one account of this 'name'"`
	Priority *int           `json:"priority,omitzero" help:"calls with a higher 'number' go first; others have 0 (default -1)"`

	Attempts  int           `json:"attempts,omitzero" group:"Failures" is:"positive" help:"'number' of tries before a row fails; limits and outages use none (default 5)"`
	Timeout   time.Duration `json:"timeout,omitzero" is:"positive" help:"longest 'time' to wait for one reply (default 10m)"`
	MaxWait   time.Duration `json:"max-wait,omitzero" is:"positive,variable" help:"longest 'time' to sit out a pause or outage (default 25h)"`
	KeepGoing bool          `json:"keep-going,omitzero" is:"per-run" help:"go on even if row after row fails, or packs change the answers"`

	URL     string `json:"url,omitzero" group:"Any other JSON API" is:"shaping" secret:"always" not:"provider,model,base-url,key-env,max-tokens,budget,target,fallback,batch-api" help:"call this 'address', which may hold {{name}} and {{env:NAME}}"`
	Body    string `json:"body,omitzero" is:"shaping" secret:"always" needs:"url" help:"'JSON' to POST, which may hold those too (default: GET)"`
	Extract string `json:"extract,omitzero" is:"shaping" needs:"url" help:"'path' of the answer in the reply, such as data.0.text (default: the whole reply)"`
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

// AutoPack takes the smallest size that gains most of what packing can gain under the limits. It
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
