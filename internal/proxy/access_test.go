package proxy

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestForeignHostsAndSitesAreRefused(t *testing.T) {
	var upstream recorder
	r := start(t, &upstream, setup{})
	for header, reason := range map[string]string{
		"Host: localhost:8787":          "",
		"Host: LOCALHOST":               "",
		"Host: [::1]:8787":              "",
		"Origin: http://" + r.host:      "",
		"Sec-Fetch-Site: same-origin":   "",
		"Sec-Fetch-Mode: cors":          "", // Node's fetch sends it
		"Host: rebound.test":            "host",
		"Host: localhost.rebound.test":  "host",
		"Host: 127.0.0.1.rebound.test":  "host",
		"Origin: https://site.test":     "origin",
		"Origin: http://127.0.0.1:3000": "origin",
		"Origin: null":                  "origin",
		"Sec-Fetch-Site: cross-site":    "origin",
		"Sec-Fetch-Site: same-site":     "origin",
	} {
		t.Run(header, func(t *testing.T) {
			status := http.StatusForbidden
			if reason == "" {
				status = http.StatusOK
			}
			for _, path := range []string{"/ai/models", "/status.json", "/metrics"} {
				r.get(path, header).want(t, status, reason)
			}
			if sent := upstream.take(t) != nil; sent != (reason == "") {
				t.Errorf("forwarded: %t", sent)
			}
		})
	}
	// A link from elsewhere may open the page.
	r.get("/", "Sec-Fetch-Site: cross-site").want(t, http.StatusOK, "")
}

func basic(password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+password))
}

func TestTokenGuardsAllButTheHealthCheck(t *testing.T) {
	var upstream recorder
	r := start(t, &upstream, setup{Token: testToken})
	wrong := testToken[:len(testToken)-1]
	for _, path := range []string{
		"/", "/status.js", "/status.json", "/metrics", "/ai/models", "/nowhere", "/healthz/../metrics",
	} {
		for _, got := range []reply{
			r.get(path),
			r.get("/token/" + wrong + path),
			r.get("/token/" + path),
			r.get(path, "Sluice-Token: "+wrong),
			r.get(path, basic(wrong)),
		} {
			got.want(t, http.StatusUnauthorized, "token")
			if asks := strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Basic"); asks != (path != "/status.json") {
				t.Errorf("at %s, that a browser asks for the token is %v", path, asks)
			}
		}
	}
	if upstream.take(t) != nil {
		t.Error("a call with no token was forwarded")
	}
	r.get("/healthz", "Host: pod.test").want(t, http.StatusOK, "")
}

func TestTokenIsAcceptedInEachFormAndNeverForwarded(t *testing.T) {
	var upstream recorder
	r := start(t, &upstream, setup{Token: testToken})
	for _, form := range []struct{ prefix, header, wantAuthorization string }{
		{"/token/" + testToken, "Referer: http://sluice.test/token/" + testToken + "/", "Bearer " + testKey},
		{"", "Sluice-Token: " + testToken, "Bearer " + testKey},
		{"", "Authorization: Bearer " + testToken, ""},
		{"", basic(testToken), ""},
	} {
		for _, path := range []string{"/", "/status.json", "/metrics", "/ai/models"} {
			got := r.get(form.prefix+path, form.header, "Host: sluice.test")
			got.want(t, http.StatusOK, "")
			if strings.Contains(got.body, testToken) {
				t.Errorf("%s shows the token", path)
			}
		}
		req := upstream.take(t)
		if seen := fmt.Sprint(req.RequestURI, req.Header); strings.Contains(seen, testToken) {
			t.Errorf("the upstream saw the token: %s", seen)
		}
		if got := req.Header.Get("Authorization"); got != form.wantAuthorization {
			t.Errorf("with %s the upstream got the key %q", form.header, got)
		}
	}
	r.get("/token/"+testToken+"/ai/models", "Origin: https://site.test").want(t, http.StatusForbidden, "origin")
	if got := r.get("/token/" + testToken).header.Get("Location"); got != "/token/"+testToken+"/" {
		t.Errorf("the page's address without a slash leads to %q", got)
	}
}

func TestItIsNoForwardProxy(t *testing.T) {
	var upstream recorder
	r := start(t, &upstream, setup{})
	host := strings.TrimPrefix(r.upstream, "http://")
	for _, line := range []string{"GET " + r.upstream + "/ai/models", "CONNECT " + host} {
		res, err := http.ReadResponse(bufio.NewReader(r.raw(line+" HTTP/1.1\r\nHost: "+host+"\r\n\r\n")), nil)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		if res.StatusCode != http.StatusBadRequest || upstream.take(t) != nil {
			t.Errorf("%s: got %s", line, res.Status)
		}
	}
}

func TestWeakTokensAreRejected(t *testing.T) {
	for token, ok := range map[string]bool{
		testToken:            true,
		"short":              false,
		"sixteen/characters": false,
		testToken + "\n":     false,
	} {
		if err := CheckToken(token); (err == nil) != ok {
			t.Errorf("CheckToken(%q) = %v", token, err)
		}
	}
}
