package job

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/job/internal/task"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/send"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task/schema"
)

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
	s.Attempts = cmp.Or(s.Attempts, engine.DefaultAttempts)
	s.Timeout = cmp.Or(s.Timeout, DefaultTimeout)
	s.MaxWait = cmp.Or(s.MaxWait, DefaultMaxWait)
	s.Priority = cmp.Or(s.Priority, new(DefaultPriority))
	return nil
}

// checkCombinations refuses a setting that would have no effect or no meaning.
func (s *Spec) checkCombinations() error {
	given := slices.DeleteFunc(Settings(), func(setting Setting) bool { return !s.Has(setting.Name) })
	for _, setting := range given {
		if i := slices.IndexFunc(setting.not, s.Has); i >= 0 {
			return invalidf("`%s` cannot be used with `%s`", setting.not[i], setting.Name)
		}
	}
	for _, setting := range given {
		if len(setting.needs) == 0 || slices.ContainsFunc(setting.needs, s.Has) {
			continue
		}
		// A job of another kind could not have what the setting needs.
		for _, kind := range []string{"embed", "url"} {
			if s.Has(kind) && setting.needs[0] == "prompt" {
				return invalidf("`%s` cannot be used with `%s`", setting.Name, kind)
			}
		}
		return invalidf("`%s` needs `%s`", setting.Name, setting.needs[0])
	}
	return nil
}

func (s *Spec) checkValues() error {
	switch {
	case s.Input == "":
		return invalidf("the job has no input")
	case s.Messages != "" && strings.HasPrefix(strings.ToLower(s.Chunk), strings.ToLower(s.Messages)+"="):
		return invalidf("`chunk` cannot cut the conversation in `messages`")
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
	case slices.ContainsFunc(slices.Concat(s.Headers, s.Params), task.NamesColumn):
		return invalidf("`header` and `param` are the same for all rows, so they cannot hold a {{column}}").
			Hint("each POST to a `url` already gets an Idempotency-Key of its own")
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

// providerKey matches the API keys that have a provider's prefix, and so are surely no column's name.
var providerKey = regexp.MustCompile(`^\s*(gsk_|c?sk-|xai-|AIza)[\w-]{8,}\s*$`)

// mistakenKey is the error for an API key that was given in place of a column. It does not repeat the key.
func mistakenKey() error {
	return invalidf("`key` takes the name of a column of the input, but this looks like an API key").
		Hint("put an API key in an environment variable, and name that with `key-env`")
}
