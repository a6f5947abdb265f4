package buy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
)

// encodeCustom fills in the URL and the body for any JSON API.
func (r *request) encodeCustom() error {
	from, err := r.config.Task.CustomRequest(r.values[0])
	if err != nil {
		return r.config.failure(provider.CauseBadRequest, err.Error(), nil, true)
	}
	r.setBody(from)
	if from.Method == http.MethodPost && r.http.Header.Get("Idempotency-Key") == "" {
		// A server may store its first reply to a key, so each new set of attempts has its own.
		identity := append([]byte(r.config.jobID), r.items[0].Key[:]...)
		if round := r.items[0].Round; round > 0 {
			identity = strconv.AppendInt(identity, int64(round), 10)
		}
		key := sha256.Sum256(identity)
		r.http.Header, r.hasOwnKey = r.http.Header.Clone(), true
		// Under its canonical name, the header would make net/http repeat the call unseen when a connection drops.
		r.http.Header["idempotency-key"] = []string{hex.EncodeToString(key[:16])}
	}
	return nil
}

// readCustom returns the part of a reply that the task extracts.
func (r *request) readCustom(a *codec.Answer, body []byte) (string, error) {
	output := a.Text
	if path := r.config.Task.Extract; path != "" {
		value := gjson.GetBytes(body, path)
		switch {
		case value.Type == gjson.Null || !gjson.ValidBytes(body):
			return "", errors.New("the reply has nothing at " + path)
		case value.Type == gjson.String && r.config.Task.Answers == nil:
			return r.config.Secrets.RedactKnown(value.Str), nil // Some APIs echo the request.
		}
		output = value.Raw
	} else if r.info.API == provider.Unrecognised && !gjson.ValidBytes(body) {
		return "", errors.New("the reply is not JSON")
	}
	return r.config.checkAnswer(r.config.Secrets.RedactKnown(output))
}
