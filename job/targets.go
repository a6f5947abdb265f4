package job

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/demo"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// Providers returns the names that a provider can have.
func Providers() (names []string) {
	for _, p := range provider.All() {
		names = append(names, p.Name)
	}
	return append(names, Demo)
}

// A target is a [Target] whose provider, address and key have been looked up.
type target struct {
	buy.Target
	simulated bool
	priced    bool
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

// resolveTargets looks up the job's targets. A dry run needs no keys.
func (r *runner) resolveTargets(needKeys bool) error {
	s := &r.spec
	header, err := r.parseHeaders()
	if err != nil {
		return err
	}
	if s.URL != "" {
		t := target{keySource: "the key in `header` or `url`"}
		t.Header, t.Limits = header, s.Limits
		t.Header["Content-Type"] = append(t.Header["Content-Type"], "application/json")[:1]
		r.targets = []target{t}
		return r.price(&r.targets[0], s.first())
	}

	// An address from a variable is recorded, so that a retry goes to the same one.
	addressGiven := s.BaseURL != ""
	if p, known := provider.Lookup(s.Provider); known && !addressGiven {
		s.BaseURL = r.getenv(p.BaseURLVar)
	}
	all := slices.Concat(s.Targets, s.Fallbacks)
	if s.Provider != "" || s.Model != "" || len(s.Targets) == 0 {
		all = slices.Insert(all, 0, s.first())
	}
	for i, given := range all {
		t, err := r.resolve(given, header, needKeys)
		if err != nil {
			return err
		}
		t.Fallback = i >= len(all)-len(s.Fallbacks)
		if err := r.name(&t); err != nil {
			return err
		}
		r.targets, header = append(r.targets, t), nil
	}
	if slices.ContainsFunc(r.targets, func(t target) bool { return t.simulated != r.targets[0].simulated }) {
		return invalidf("the demo provider cannot share a job with a real one, since its answers are made up")
	}
	return nil
}

func (r *runner) parseHeaders() (http.Header, error) {
	header := http.Header{}
	for _, line := range r.spec.Headers {
		name, written, ok := strings.Cut(line, ":")
		value, err := r.secrets.Expand(strings.TrimSpace(written), nil)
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
			r.secrets.AddHeader(name, value)
		}
	}
	return header, nil
}

func (r *runner) resolve(given Target, header http.Header, needKey bool) (t target, err error) {
	t.Model, t.Limits = given.Model, r.spec.Limits
	t.simulated = strings.EqualFold(given.Provider, Demo)
	if t.simulated {
		given.Provider, given.BaseURL = "openai", demo.BaseURL
		if r.spec.Prompt != "" || r.spec.Embed != "" {
			t.Model = cmp.Or(t.Model, Demo)
		}
	}
	var known bool
	t.Provider, known = provider.Lookup(given.Provider)
	switch {
	case given.Provider == "":
		err = invalidf("`provider` is missing")
	case !known:
		err = invalidf("unknown provider %q", given.Provider)
	case t.Model == "" && (r.spec.Prompt != "" || r.spec.Embed != ""):
		return t, invalidf("`model` is missing")
	}
	if err != nil {
		return t, withRemedy(err, "choose from %s; another OpenAI-compatible server is openai with `base-url`",
			strings.Join(Providers(), ", "))
	}
	if len(given.Limits) > 0 {
		// Another target may be on the same account, and is not to be counted against these.
		t.Limits = slices.Clone(given.Limits)
		for i := range t.Limits {
			t.Limits[i].Model = cmp.Or(t.Limits[i].Model, t.Model)
		}
	}

	address := cmp.Or(given.BaseURL, r.getenv(t.Provider.BaseURLVar))
	r.secrets.GuessURL(address)
	if t.BaseURL, err = r.secrets.Expand(address, nil); err != nil {
		return t, invalid(err)
	}
	var key string
	if !t.simulated {
		if key, err = r.findKey(&t, given.KeyEnv, needKey, len(header) > 0); err != nil {
			return t, err
		}
	}
	r.secrets.AddKey(key)
	t.Header = t.Provider.Header(key)
	maps.Copy(t.Header, header)
	return t, r.price(&t, given)
}

// findKey returns the key for a target. A provider's own key is not sent to another company's server unasked.
func (r *runner) findKey(t *target, keyEnv string, needed, hasHeaders bool) (key string, err error) {
	p := t.Provider
	variables := p.KeyVars
	if keyEnv != "" {
		variables = []string{keyEnv}
	}
	t.keySource = cmp.Or(strings.Join(variables, " or "), "`key-env`")
	address, parseErr := url.Parse(cmp.Or(t.BaseURL, p.BaseURL))
	if parseErr != nil || address.Host == "" {
		return "", nil // The codec completes the address of a local server, or says what is wrong with it.
	}
	local := p.Local && !p.Owns(address.Host) || isLocal(address.Hostname())
	// The SDKs pair the key with the address in their own variable, and a path with a token is Sluice's proxy.
	trusted := local || p.Owns(address.Host) || t.BaseURL == r.getenv(p.BaseURLVar) ||
		strings.HasPrefix(address.Path, "/token/")
	if keyEnv == "" && !trusted {
		if !needed || hasHeaders {
			return "", nil
		}
		return "", withRemedy(invalidf("%s is not an address of %s, so it does not get %s unasked",
			r.secrets.RedactKnown(address.Host), p.Name, t.keySource),
			"name the variable that holds this server's key with `key-env`")
	}
	for _, name := range variables {
		key = cmp.Or(key, strings.TrimSpace(r.getenv(name)))
	}
	switch {
	case !httpguts.ValidHeaderFieldValue(key):
		return "", invalidf("%s holds a line break or a control character", t.keySource)
	case key != "" || !needed:
	case keyEnv != "":
		// The name is not repeated, in case the key itself was given.
		return "", invalidf("the variable that `key-env` names is not set")
	case !local && !hasHeaders:
		return "", withRemedy(invalidf("the key for %s is missing", p.Name), "set %s", t.keySource)
	}
	return key, nil
}

// isLocal reports whether a host is this machine or on a private network, and so is not another company's.
func isLocal(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified()
	}
	dot := strings.LastIndexByte(host, '.')
	private := []string{"localhost", "local", "internal", "lan", "test", "invalid"}
	return dot < 0 || slices.Contains(private, strings.ToLower(host[dot+1:]))
}

// price gives a target its own prices if it has any, and otherwise the job's.
func (r *runner) price(t *target, given Target) error {
	if given.PriceIn == nil && given.PriceOut == nil && given.PriceCached == nil {
		given = r.spec.first()
	}
	if !isAmount(given.PriceIn) || !isAmount(given.PriceOut) || !isAmount(given.PriceCached) {
		return invalidf("prices must be numbers that are not negative")
	}
	in, out := cmp.Or(given.PriceIn, new(0.0)), cmp.Or(given.PriceOut, new(0.0))
	t.Price = buy.Price{Input: *in, Cached: *cmp.Or(given.PriceCached, in), Output: *out}
	t.priced = given.PriceIn != nil && (given.PriceOut != nil || r.spec.Embed != "")
	if r.spec.Budget.Amount > 0 && (!t.priced || len(r.spec.Targets)+len(r.spec.Fallbacks) == 0 && *in+*out == 0) {
		return invalidf("`budget` needs `price-in` and `price-out`, the prices of a million tokens")
	}
	return nil
}

// name gives a target the name that answers record. The same model at a second address gets a number.
func (r *runner) name(t *target) error {
	provider := t.Provider.Name
	if t.simulated {
		provider = Demo
	}
	t.Name = strings.TrimSuffix(provider+"/"+t.Model, "/")
	namesakes := 0
	for _, other := range r.targets {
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

func (r *runner) targetIndex(name string) int {
	return max(slices.IndexFunc(r.targets, func(t target) bool { return t.Name == name }), 0)
}

// An identity is the provider and model that a job's answers are filed under.
type identity struct {
	Provider string `json:"provider"`
	Model    string `json:"model"`
}

func (t *target) identity() identity {
	if t.Provider == nil {
		return identity{}
	}
	return identity{t.Provider.Name, t.Model}
}

// chooseTask makes the task, whose answers are filed under the first target. But a job that asks the same as
// before keeps its identity for as long as one of its targets stays, so that adding or removing one outdates nothing.
func (r *runner) chooseTask(before *description) error {
	stays := func(t target) bool { return !t.Fallback && slices.Contains(before.Targets, t.identity()) }
	if slices.ContainsFunc(r.targets, stays) {
		err := r.newTask(before.Identity)
		if err != nil || r.task.Settings() == before.Settings {
			return err
		}
	}
	return r.newTask(r.targets[0].identity())
}

// newTask says what to ask of each row.
func (r *runner) newTask(id identity) (err error) {
	s := &r.spec
	spec := task.Spec{
		Model: id.Model, Simulated: r.targets[0].simulated,
		System: s.System, Prompt: s.Prompt, Embed: s.Embed, Temperature: s.Temperature,
		Attach: s.Attach, Files: r.files, URL: s.URL, Body: s.Body, Extract: s.Extract,
	}
	spec.Provider, _ = provider.Lookup(id.Provider)
	params, err := parseParams(s.Params)
	if err != nil {
		return err
	}
	extra, err := r.secrets.Expand(string(params), task.EscapeJSON)
	if err != nil {
		return invalid(err)
	}
	r.secrets.GuessJSON(string(params))
	for i := range r.targets {
		r.targets[i].Extra = []byte(extra)
	}
	spec.Extra = []byte(task.Unmarked(string(params)))
	if s.Schema != "" {
		spec.Schema = []byte(s.Schema)
	} else if len(s.Fields) > 0 {
		if spec.Schema, err = schema.Of(s.Fields); err != nil {
			return invalid(err)
		}
	}
	r.id = id
	r.task, err = task.New(spec, r.secrets)
	return invalid(err)
}
