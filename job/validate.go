package job

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// A rule says that, where the setting With is given or is not, the settings in Refused would have no effect or
// no meaning.
type rule struct {
	with    string
	given   bool
	refused []string
}

var promptSettings = []string{"system", "temperature", "field", "structured", "attach", "pack"}

var rules = []rule{
	{"prompt", true, []string{"embed", "url"}},
	{"embed", true, append([]string{"url", "schema", "max-tokens", "target", "fallback"}, promptSettings...)},
	{"url", true, append([]string{
		"provider", "model", "base-url", "key-env", "max-tokens", "budget", "param", "target", "fallback", "batch-api",
	}, promptSettings...)},
	{"field", true, []string{"schema"}},
	{"attach", true, []string{"pack"}},
	{"key", true, []string{"chunk", "repeat"}},
	{"repeat", true, []string{"embed"}},
	{"batch-api", true, []string{"target", "fallback"}},
	{"prompt", false, promptSettings},
	{"url", false, []string{"body", "extract"}},
	{"attach", false, []string{"attach-root"}},
	{"sample", false, []string{"random"}},
	{"batch-api", false, []string{"deadline"}},
}

func (s *Spec) has(name string) bool {
	value, _, _ := setting(s, name)
	return !value.IsZero()
}

// complete reads the files that the Spec names, checks it, and fills in the defaults.
func (s *Spec) complete() error {
	if err := s.readFiles(); err != nil {
		return err
	}
	if s.Pack == 1 {
		s.Pack = 0
	}
	if s.Structured == "auto" {
		s.Structured = ""
	}
	if err := cmp.Or(s.checkCombinations(), s.checkValues()); err != nil {
		return err
	}
	s.Table = cmp.Or(s.Table, DefaultTable)
	s.Attempts = cmp.Or(s.Attempts, batch.DefaultAttempts)
	s.Timeout = cmp.Or(s.Timeout, DefaultTimeout)
	s.MaxWait = cmp.Or(s.MaxWait, DefaultMaxWait)
	s.Priority = cmp.Or(s.Priority, new(DefaultPriority))
	return nil
}

func (s *Spec) checkCombinations() error {
	for _, r := range rules {
		if s.has(r.with) != r.given {
			continue
		}
		i := slices.IndexFunc(r.refused, s.has)
		switch {
		case i < 0:
		case r.given && r.with == "embed" && (r.refused[i] == "target" || r.refused[i] == "fallback"):
			return invalidf("`%s` cannot be used with `embed`: the vectors of two models cannot be compared", r.refused[i])
		case r.given:
			return invalidf("`%s` cannot be used with `%s`", r.refused[i], r.with)
		default:
			return invalidf("`%s` needs `%s`", r.refused[i], r.with)
		}
	}
	for _, name := range []string{"schema", "param", "chunk", "repeat"} {
		if s.has(name) && s.Prompt == "" && s.Embed == "" && s.URL == "" {
			return invalidf("`%s` needs `prompt`", name)
		}
	}
	return nil
}

func (s *Spec) checkValues() error {
	switch {
	case s.Input == "":
		return invalidf("the job has no input")
	case providerKey.MatchString(s.Key):
		return mistakenKey()
	case min(s.MaxTokens, s.Attempts, s.Sample, s.SkipRows) < 0 || min(s.Timeout, s.MaxWait, s.Deadline) < 0:
		return invalidf("no number or time may be negative")
	case !isAmount(&s.Budget.Amount):
		return invalidf("`budget` must be a number that is not negative")
	case s.Priority != nil && (*s.Priority < -send.MaxPriority || *s.Priority > send.MaxPriority):
		return invalidf("`priority` must be from -%d to %[1]d", send.MaxPriority)
	case s.Pack < AutoPack || s.Pack > pack.MaxSize:
		return invalidf("`pack` must be from 1 to %d, or auto", pack.MaxSize)
	case !slices.Contains([]string{"", "schema", "json", "prompt"}, s.Structured):
		return invalidf("`structured` takes auto, schema, json or prompt, not %q", s.Structured)
	case strings.HasPrefix(strings.ToLower(s.Table), "sluice_"):
		return invalidf("`table` needs a name that does not start with sluice_")
	}
	return nil
}

// isAmount reports whether a price or a budget is absent, or is a number that is not negative.
func isAmount(amount *float64) bool { return amount == nil || *amount >= 0 && !math.IsInf(*amount, 0) }

// readFiles moves the contents of files into the settings that take them directly, so that the job can record them.
func (s *Spec) readFiles() error {
	var schemaFile string
	if s.Schema != "" && !isInlineSchema(s.Schema) {
		schemaFile, s.Schema = s.Schema, ""
	}
	for _, f := range []struct {
		name       string
		path, text *string
	}{{"prompt", &s.PromptFile, &s.Prompt}, {"system", &s.SystemFile, &s.System}, {"schema", &schemaFile, &s.Schema}} {
		if *f.path == "" {
			continue
		}
		if *f.text != "" {
			return invalidf("`%s` cannot be used with `%[1]s-file`", f.name)
		}
		text, err := readText(*f.path)
		if err != nil {
			return invalidf("cannot read the %s: %w", f.name, err)
		}
		*f.text = strings.TrimSpace(text)
		if *f.text == "" && f.name != "system" {
			return invalidf("the %s is empty", f.name)
		}
		*f.path = ""
	}
	s.Fields = slices.Clone(s.Fields)
	for i, field := range s.Fields {
		if before, path, after := schema.CutFile(field); path != "" {
			choices, err := readChoices(path)
			if err != nil {
				return invalidf("`field` %s: %w", field, err)
			}
			s.Fields[i] = before + strings.Join(choices, "|") + after
		}
	}
	return nil
}

// readChoices reads one choice from each line that is not blank.
func readChoices(path string) (choices []string, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if strings.Contains(line, "|") {
			return nil, invalidf("%s: the choice %q holds a |; use `schema` for such choices", path, line)
		}
		if choice := strings.TrimSpace(line); choice != "" {
			choices = append(choices, choice)
		}
	}
	if len(choices) < 2 {
		return nil, invalidf("%s must hold at least two choices, one on each line", path)
	}
	return choices, nil
}

// parseParams takes a value for JSON if it is valid as that, and otherwise for text.
func parseParams(params []string) (json.RawMessage, error) {
	if len(params) == 0 {
		return nil, nil
	}
	object := map[string]json.RawMessage{}
	for _, param := range params {
		name, value, ok := strings.Cut(param, "=")
		structured := strings.HasPrefix(value, "[") || strings.HasPrefix(value, "{") && !strings.HasPrefix(value, "{{")
		switch {
		case !ok || name == "":
			return nil, invalidf("`param` takes NAME=VALUE, such as top_p=0.9")
		case name == "max_tokens" || name == "max_completion_tokens":
			return nil, invalidf("`param` %s: use `max-tokens`", name)
		case asksForSeveral(name, value):
			return nil, invalidf("`param` %s would buy several answers for a row and keep one; use `repeat`", name)
		case json.Valid([]byte(value)):
			object[name] = json.RawMessage(value)
		case structured:
			return nil, invalidf("`param` %s: the value is not valid JSON", name)
		default:
			object[name], _ = json.Marshal(value) // A string always encodes.
		}
	}
	return json.Marshal(object)
}

// asksForSeveral reports whether a request field asks for more than one answer.
func asksForSeveral(name, value string) bool {
	field := "{" + strconv.Quote(name) + ":" + value + "}"
	counts := gjson.Get(field, "[n,generationConfig.candidateCount,generation_config.candidate_count]").Array()
	return slices.ContainsFunc(counts, func(n gjson.Result) bool { return n.Int() > 1 })
}
