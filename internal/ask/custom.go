package ask

import (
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

// custom is the form that fills in a URL and a body for any JSON API.
type custom struct {
	url, body template
	// public is the two without their credentials, which do not shape an answer.
	public template
	method string
}

func (a *Asker) useCustom() error {
	s := a.spec
	c := &custom{url: parseTemplate(s.URL, &a.columns), body: parseTemplate(s.Body, &a.columns), method: http.MethodPost}
	if s.Body == "" {
		c.method = http.MethodGet
	}
	if len(a.columns) == 0 {
		return errors.New("neither --url nor --body names a column; write a column as {{name}}")
	}
	if len(c.url.parts) > 0 && !hostThenPath.MatchString(c.url.parts[0].text) {
		return errors.New("--url: a column may stand in the path or the query, but not in the host")
	}
	for i := range c.url.parts {
		c.url.parts[i].escape = escapeURL
	}
	quotes := 0
	for i, p := range c.body.parts {
		quotes += strings.Count(jsonEscape.ReplaceAllString(p.text, ""), `"`)
		c.body.parts[i].escape = quoteJSON
		if quotes%2 == 1 {
			c.body.parts[i].escape = escapeJSON
		}
	}
	sample, err := c.request(slices.Repeat([]string{"x"}, len(a.columns)))
	if err != nil {
		return fmt.Errorf("--url: %w", err)
	}
	if s.Body != "" && !json.Valid(sample.body) {
		return errors.New(`--body is not JSON; it should look like {"text": "{{text}}"}`)
	}
	if sample.url.User != nil {
		return errors.New("--url: give credentials with --header 'Authorization: ...'")
	}
	a.templates = a.withoutSecrets(s.URL, "--url") + "\n" + a.withoutSecrets(s.Body, "--body")
	c.public = parseTemplate(a.templates, &a.columns)
	for i := range c.public.parts {
		c.public.parts[i].escape = quoteJSON
	}
	a.form = c
	return nil
}

func (c *custom) identify(values []string) (string, error) { return c.public.fill(values), nil }

func (c *custom) request(values []string) (r request, err error) {
	r.method = c.method
	if c.method == http.MethodPost {
		r.body = []byte(c.body.fill(values))
	}
	r.url, err = parseURL(c.url.fill(values))
	return r, err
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

func escapeJSON(value string) string {
	quoted := quoteJSON(value)
	return quoted[1 : len(quoted)-1]
}
