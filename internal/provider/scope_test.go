package provider

import "testing"

func TestOnlyEndpointsOfLLMProvidersHaveQuotasOfTheirOwn(t *testing.T) {
	const form = "--b\r\nContent-Disposition: form-data; name=file\r\n\r\nsound\r\n" +
		"--b\r\nContent-Disposition: form-data; name=model\r\n\r\nw\r\n--b--\r\n"
	for _, tt := range []struct{ path, header, body, want string }{
		{
			"/openai/v1/audio/transcriptions", "Content-Type: multipart/form-data; boundary=b", form, "w (audio/transcriptions)",
		},
		{"/v1/audio/transcriptions", "", "", "audio/transcriptions"},
		{"/v1/audio/speech", "", `{"model":"t"}`, "t (audio/speech)"},
		{"/openai/deployments/d/images/generations", "", "{}", "d (images/generations)"},
		{"/v1/realtime?model=r", "", "", "r (realtime)"},
		{"/v1beta/models/g:countTokens", "", "", "g (countTokens)"},
		{"/model/a.b-v1:0/converse", "", "", "a.b-v1:0 (converse)"},
		{"/v1/models", "", "", ""},
		{"/v1/cars", "", `{"model":"T"}`, ""},
	} {
		if got := Inspect(post(t, "http://h"+tt.path, header(tt.header)), []byte(tt.body)); got.Model != tt.want {
			t.Errorf("%s: got %q", tt.path, got.Model)
		}
	}
}

func TestSignedRequestsBelongToTheirSigner(t *testing.T) {
	account := func(authorization string) Account {
		return Inspect(post(t, "http://h/x", header("Authorization: "+authorization)), nil).Account
	}
	for _, signed := range []func(signer, once string) string{
		func(signer, once string) string {
			return "AWS4-HMAC-SHA256 Credential=" + signer + "/" + once + "/r/bedrock/aws4_request, Signature=" + once
		},
		func(signer, once string) string {
			return `OAuth oauth_nonce="` + once + `", oauth_consumer_key="app", oauth_token="` + signer + `"`
		},
	} {
		if account(signed("A", "1")) != account(signed("A", "2")) || account(signed("A", "1")) == account(signed("B", "1")) {
			t.Errorf("%s is not told by its signer", signed("A", "1"))
		}
	}
}
