package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	jsonEscape = regexp.MustCompile(`\\.`)
	// hostThenPath matches the part of a URL that must precede any column.
	hostThenPath = regexp.MustCompile(`^[^/?#]*//[^/?#]+[/?]`)
)

// A custom fills in a URL and a body for any JSON API.
type custom struct {
	url, body template
	// identity is the two without their secrets, which do not shape an answer. Format1 is what that format had.
	identity, format1 template
}

func (t *Task) useCustom(secrets *Secrets) error {
	c := &custom{url: parseWithSecrets(t.URL, &t.columns), body: parseWithSecrets(t.Body, &t.columns)}
	t.custom = c
	if len(t.columns) == 0 {
		return errors.New("neither `url` nor `body` names a column; write a column as {{name}}")
	}
	if err := cmp.Or(c.prepareURL(secrets), c.prepareBody(secrets)); err != nil {
		return err
	}
	if len(c.url.parts) > 0 && !hostThenPath.MatchString(c.url.parts[0].text) {
		return errors.New("`url`: a column may stand in the path or the query, but not in the host")
	}
	sample, err := t.CustomRequest(slices.Repeat([]string{"x"}, len(t.columns)))
	switch {
	case err != nil:
		return fmt.Errorf("`url`: %w", err)
	case t.Body != "" && !json.Valid(sample.Body):
		return errors.New("`body` is not JSON; " + `it should look like {"text": "{{text}}"}`)
	case sample.URL.User != nil:
		return errors.New("`url`: give credentials with `header` 'Authorization: ...'")
	}

	for _, param := range credentialParam.FindAllStringSubmatch(t.URL, -1) {
		secrets.Add(param[2])
	}
	secrets.GuessURL(t.URL)
	secrets.GuessJSON(t.Body)
	t.templates = credentialParam.ReplaceAllString(Unmarked(t.URL), "$1$3") + "\n" + Unmarked(t.Body)
	c.identity = t.identityTemplate(t.templates)
	c.format1 = t.identityTemplate(t.format1Templates())
	return nil
}

func (t *Task) identityTemplate(text string) template {
	identity := parseTemplate(text, &t.columns)
	for i := range identity.parts {
		identity.parts[i].escape = quoteJSON
	}
	return identity
}

// prepareURL fills in the secrets. Before the query they are taken as they are, since one may be an address.
func (c *custom) prepareURL(secrets *Secrets) error {
	inQuery := false
	for i := range c.url.parts {
		c.url.parts[i].escape = escapeURL
	}
	return c.url.editTexts(func(text string) (string, error) {
		var path string
		if !inQuery {
			path, _, inQuery = strings.Cut(text, "?")
		}
		query, queryErr := secrets.Expand(text[len(path):], escapeURL)
		path, pathErr := secrets.Expand(path, nil)
		return path + query, cmp.Or(pathErr, queryErr)
	})
}

// prepareBody makes each value a JSON string, or a part of the one that it stands in.
func (c *custom) prepareBody(secrets *Secrets) error {
	quotes := 0
	for i, p := range c.body.parts {
		quotes += strings.Count(jsonEscape.ReplaceAllString(p.text, ""), `"`)
		c.body.parts[i].escape = quoteJSON
		if quotes%2 == 1 {
			c.body.parts[i].escape = EscapeJSON
		}
	}
	return c.body.editTexts(func(text string) (string, error) { return secrets.Expand(text, EscapeJSON) })
}

// A Request is a call that a row spells out.
type Request struct {
	Method string
	URL    *url.URL
	Body   []byte
}

// CustomRequest returns the request for a row of a [Custom] task.
func (t *Task) CustomRequest(values []string) (r Request, err error) {
	r.Method = http.MethodGet
	if t.Body != "" {
		r.Method, r.Body = http.MethodPost, []byte(t.custom.body.fill(values))
	}
	r.URL, err = ParseURL(t.custom.url.fill(values))
	return r, err
}

// SharesURL reports whether all rows of a [Custom] task have the same URL.
func (t *Task) SharesURL() bool { return len(t.custom.url.parts) == 0 }

// ParseURL keeps the address, which may hold a key, out of its error.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the address must be a URL that starts with http:// or https://")
	}
	return u, nil
}

// escapeURL is right in both a path and a query.
func escapeURL(value string) string {
	if strings.Trim(value, ".") == "" {
		return strings.Repeat("%2E", len(value)) // ".." would climb the path
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

func quoteJSON(value string) string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return string(quoted)
}

// EscapeJSON returns value as it is written between the quotes of a JSON string.
func EscapeJSON(value string) string {
	quoted := quoteJSON(value)
	return quoted[1 : len(quoted)-1]
}
