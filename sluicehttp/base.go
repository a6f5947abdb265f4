package sluicehttp

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// NewBase returns a transport like [http.DefaultTransport] that keeps enough
// idle connections for thousands of calls at once. The standard one keeps two.
func NewBase() *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:     true,
		MaxIdleConnsPerHost:   4096,
		IdleConnTimeout:       90 * time.Second,
		TLSHandshakeTimeout:   10 * time.Second,
		ExpectContinueTimeout: time.Second,
		// All calls share a few HTTP/2 connections, so a dead one must be noticed.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

var defaultBase = sync.OnceValue(NewBase)

func (t *Transport) base() http.RoundTripper {
	if t.Base != nil {
		return t.Base
	}
	return defaultBase()
}
