package ask

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/sluice/sluice/batch"
)

type callKey struct{}

// Watch wraps the transport that lies below the limiter, to tell the job when
// a call really leaves and when it is back.
func Watch(base http.RoundTripper) http.RoundTripper { return watcher{base} }

type watcher struct {
	base http.RoundTripper
}

func (w watcher) RoundTrip(req *http.Request) (*http.Response, error) {
	call, ours := req.Context().Value(callKey{}).(*batch.Call)
	if !ours {
		return w.base.RoundTrip(req)
	}
	if err := call.Send(); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	resp, err := w.base.RoundTrip(req)
	if err != nil {
		call.Landed(!neverConnected(err))
		return nil, err
	}
	resp.Body = &watchedBody{resp.Body, call, resp.StatusCode < http.StatusMultipleChoices}
	return resp, nil
}

func neverConnected(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return badCertificate || notTLS || op != nil && (op.Op == "dial" || op.Op == "proxyconnect")
}

// A watchedBody lands its call when it is closed. Until then, cancelling the
// call would throw away an answer that is paid for.
type watchedBody struct {
	io.ReadCloser
	call *batch.Call
	owed bool // a successful reply has not been read to its end
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.owed = b.owed && err != io.EOF
	return n, err
}

func (b *watchedBody) Close() error {
	err := b.ReadCloser.Close()
	b.call.Landed(b.owed)
	return err
}
