package job

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/task"
)

// A target is a [Target] whose provider, address and key have been looked up.
type target struct {
	buy.Target
	simulated bool
	// keySource says where the user puts the key.
	keySource string
}

// first returns the target that the Spec's own fields describe.
func (s *Spec) first() Target {
	return Target{
		Provider: s.Provider, Model: s.Model, BaseURL: s.BaseURL, KeyEnv: s.KeyEnv,
		PriceIn: s.PriceIn, PriceCached: s.PriceCached, PriceOut: s.PriceOut,
	}
}

// resolveTargets looks up the job's targets.
func (s *setup) resolveTargets(needKeys bool) error {
	spec := &s.spec
	header, err := s.parseHeaders()
	if err != nil {
		return err
	}
	if spec.URL != "" {
		t := target{keySource: "the key in `header` or `url`"}
		if header.Get("Content-Type") == "" {
			header.Set("Content-Type", "application/json")
		}
		t.Header, t.Limits = header, spec.Limits
		s.targets = []target{t}
		return s.setPrice(&s.targets[0], spec.first())
	}
	all := slices.Concat(spec.Targets, spec.Fallbacks)
	// An address from a variable is recorded, so that a retry goes to the same one.
	if p, known := provider.Lookup(spec.Provider); known && spec.BaseURL == "" {
		spec.BaseURL = s.Getenv(p.BaseURLVar)
	} else if err := s.checkAddresses(all); err != nil {
		return err
	}
	if spec.Provider != "" || spec.Model != "" || len(spec.Targets) == 0 {
		all = slices.Insert(all, 0, spec.first())
	}
	for i, given := range all {
		t, err := s.resolveTarget(given, header, needKeys)
		if err != nil {
			return err
		}
		t.Fallback = i >= len(all)-len(spec.Fallbacks)
		if err := cmp.Or(s.setPrice(&t, given), s.setName(&t), s.setParams(&t)); err != nil {
			return err
		}
		s.targets, header = append(s.targets, t), nil
	}
	if slices.ContainsFunc(s.targets, func(t target) bool { return t.simulated != s.targets[0].simulated }) {
		return invalidf("the demo provider cannot share a job with a real one, since its answers are made up")
	}
	return nil
}

// checkAddresses refuses a target that could mean either the job's own server or the provider's.
func (s *setup) checkAddresses(others []Target) error {
	p, known := provider.Lookup(s.spec.Provider)
	if !known || s.spec.BaseURL == s.Getenv(p.BaseURLVar) {
		return nil
	}
	if address, err := url.Parse(s.spec.BaseURL); err == nil && p.Owns(address.Host) {
		return nil
	}
	for _, t := range others {
		if t.BaseURL == "" && strings.EqualFold(t.Provider, p.Name) {
			return invalidf("the target %s/%s could mean the server at `base-url` or that of %[1]s", p.Name, t.Model).
				Hint("give its address, as in %s/%s=URL", p.Name, t.Model)
		}
	}
	return nil
}

// setParams gives a target the further request fields. Those that hold a secret go only to the first, as headers do.
func (s *setup) setParams(t *target) error {
	given := s.spec.Params
	if len(s.targets) > 0 {
		given = slices.DeleteFunc(slices.Clone(given), func(param string) bool {
			return task.Unmarked(param) != param || writesOutSecret("param", param)
		})
	}
	params, err := parseParams(given)
	if err != nil {
		return err
	}
	s.secrets.GuessJSON(string(params))
	extra, err := s.secrets.Expand(string(params), task.EscapeJSON)
	t.Extra = []byte(extra)
	return invalid(err)
}

func (s *setup) parseHeaders() (http.Header, error) {
	header := http.Header{}
	for _, line := range s.spec.Headers {
		name, written, ok := strings.Cut(line, ":")
		value, err := s.secrets.Expand(strings.TrimSpace(written), nil)
		if err != nil {
			return nil, invalid(err)
		}
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, invalidf("`header` must look like 'Name: value'") // The value may be a secret.
		}
		header.Add(name, value)
		switch http.CanonicalHeaderKey(name) {
		case "Accept", "Content-Type":
		case "Accept-Encoding":
			header.Del(name) // The transport asks for what it can undo.
		default:
			s.secrets.AddHeader(name, value)
		}
	}
	return header, nil
}

func (s *setup) resolveTarget(given Target, header http.Header, needKey bool) (t target, err error) {
	t.Model, t.Limits = given.Model, s.spec.Limits
	t.simulated = strings.EqualFold(given.Provider, Demo)
	if t.simulated {
		given.Provider, given.BaseURL = "openai", demo.BaseURL
		if s.spec.asksModel() {
			t.Model = cmp.Or(t.Model, Demo)
		}
	}
	var known bool
	t.Provider, known = provider.Lookup(given.Provider)
	const choices = "choose from %s; another OpenAI-compatible server is openai with `base-url`"
	switch {
	case given.Provider == "":
		return t, invalidf("`provider` is missing").Hint(choices, providerNames())
	case !known:
		return t, invalidf("unknown provider %q", given.Provider).Hint(choices, providerNames())
	case t.Model == "" && s.spec.asksModel():
		return t, invalidf("`model` is missing")
	}
	for _, limit := range given.Limits {
		// Another target may be on the same account, and is not to be counted against these.
		limit.Model = cmp.Or(limit.Model, t.Model)
		t.Limits = append(slices.Clip(t.Limits), limit)
	}

	address := cmp.Or(given.BaseURL, s.Getenv(t.Provider.BaseURLVar))
	s.secrets.GuessURL(address)
	if t.BaseURL, err = s.secrets.Expand(address, nil); err != nil {
		return t, invalid(err)
	}
	var key string
	if !t.simulated {
		if key, err = s.findKey(&t, given.KeyEnv, needKey, len(header) > 0); err != nil {
			return t, err
		}
	}
	s.secrets.AddKey(key)
	t.Header = t.Provider.Header(key)
	maps.Copy(t.Header, header)
	return t, nil
}

// setPrice gives a target its own prices if it has any, and otherwise the job's. A budget does not go by such a guess.
func (s *setup) setPrice(t *target, given Target) error {
	budgeted := s.spec.Budget.Amount > 0
	if given.PriceIn == nil && given.PriceOut == nil && given.PriceCached == nil {
		if budgeted && len(s.targets) > 0 && t.identity() != s.targets[0].identity() {
			return invalidf("`budget` needs the prices of each model, and %s has none of its own", t.Model).
				Hint("give `price-in` and `price-out` in its [[target]] table of a job file")
		}
		given = s.spec.first()
	}
	if !isAmount(given.PriceIn) || !isAmount(given.PriceOut) || !isAmount(given.PriceCached) {
		return invalidf("prices must be numbers that are not negative")
	}
	in, out := cmp.Or(given.PriceIn, new(0.0)), cmp.Or(given.PriceOut, new(0.0))
	t.Price = buy.Price{Input: *in, Cached: *cmp.Or(given.PriceCached, in), Output: *out}
	isComplete := given.PriceIn != nil && (given.PriceOut != nil || s.spec.Embed != "")
	isAllFree := len(s.spec.Targets)+len(s.spec.Fallbacks) == 0 && *in+*out == 0
	if budgeted && (!isComplete || isAllFree) {
		return invalidf("`budget` needs `price-in` and `price-out`, the prices of a million tokens")
	}
	return nil
}

// setName gives a target the name that answers record. The same model at a second address gets a number.
func (s *setup) setName(t *target) error {
	provider := t.Provider.Name
	if t.simulated {
		provider = Demo
	}
	t.Name = strings.TrimSuffix(provider+"/"+t.Model, "/")
	namesakes := 0
	for _, other := range s.targets {
		if other.Provider != t.Provider || other.Model != t.Model {
			continue
		}
		if other.BaseURL == t.BaseURL {
			return invalidf("the target %s is given twice; a second key would not add to its quota", t.Name)
		}
		namesakes++
	}
	if namesakes > 0 {
		t.Name += fmt.Sprint(" #", namesakes+1)
	}
	return nil
}

func providerNames() string {
	var names []string
	for _, p := range provider.All() {
		names = append(names, p.Name)
	}
	return strings.Join(append(names, Demo), ", ")
}

// asksModel reports whether Sluice writes the job's requests, and so needs to know a model.
func (s *Spec) asksModel() bool { return s.Prompt != "" || s.Messages != "" || s.Embed != "" }

// address returns where a target's calls go, or "" for a job that has a URL of its own.
func (t *target) address() string {
	if t.Provider == nil {
		return ""
	}
	return cmp.Or(t.BaseURL, t.Provider.BaseURL)
}
