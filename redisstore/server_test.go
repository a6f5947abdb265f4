package redisstore

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// All passwords in these tests contain secret.
const secret = "5318008"

func wantOpenError(t *testing.T, url, want string) {
	t.Helper()
	store, err := Open(url)
	if err == nil {
		store.Close()
		t.Errorf("Open(%q) succeeded", url)
	} else if text := err.Error(); !strings.Contains(text, want) || strings.Contains(text, secret) {
		t.Errorf("Open(%q): %v\nwant %q and no password", url, err, want)
	}
}

func TestBadURLsAreRefusedWithoutQuotingThem(t *testing.T) {
	for url, want := range map[string]string{
		"":                               "write it as",
		"127.0.0.1:1":                    "write it as",
		"redis://":                       "write it as",
		"redis:PW@127.0.0.1":             "write it as",
		"http://:PW@127.0.0.1":           "write it as",
		"redis://:PW%@127.0.0.1":         "percent-encoded",
		"redis://:PW/x@127.0.0.1":        "percent-encoded",
		"redis://:x/PW@127.0.0.1":        "percent-encoded",
		"redis://:PW#x@127.0.0.1":        "percent-encoded",
		"redis://:PW?x@127.0.0.1":        "percent-encoded",
		"redis://:x@PW/x@127.0.0.1":      "percent-encoded",
		"redis://:PW@127.0.0.1/zero":     "write it as",
		"redis://127.0.0.1?password=PW":  "an option other than",
		"redis://127.0.0.1?ca_file=x":    "not rediss",
		"rediss://127.0.0.1?ca_file=x":   "ca_file: open x",
		"rediss://127.0.0.1?cert_file=x": "cert_file and key_file",
	} {
		_, err := parseURL(strings.ReplaceAll(url, "PW", secret))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("parseURL(%q): %v\nwant %q and no password", url, err, want)
		}
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, "--requirepass", secret)
	server.Do("ACL", "SETUSER", "app", "on", ">p/w@"+secret, "~sluice:*",
		"+@connection", "+@list", "+eval", "+evalsha", "+time", "+pttl", "+pexpire", "+scan")
	server.Do("ACL", "SETUSER", "guest", "on", ">"+secret, "~other:*", "+@all")
	server.Do("ACL", "SETUSER", "timeless", "on", ">"+secret, "~*", "+@all", "-time")
	r := reader(t, "redis://app:p%2Fw%40"+secret+"@"+server.Addr)
	r.Append(t, "a")
	r.Compact(t, "b")

	good := "redis://:" + secret + "@"
	wantOpenError(t, server.URL, "give the password")
	wantOpenError(t, "redis://:x"+secret+"@"+server.Addr, "check the user and the password")
	wantOpenError(t, "redis://guest:"+secret+"@"+server.Addr, "sluice:*")
	wantOpenError(t, "redis://timeless:"+secret+"@"+server.Addr, "TIME")
	wantOpenError(t, good+server.Addr+"/99", "database number")
	wantOpenError(t, good+server.StartReplica("--masterauth", secret).Addr, "this is a replica")

	mute := testserver.StartRedis(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "")
	wantOpenError(t, good+mute.Addr, "unknown command")

	server.Freeze(t)
	wantOpenError(t, good+server.Addr+"?dial_timeout=100ms", "that the server is running")
	server.Stop()
	wantOpenError(t, good+server.Addr, "connection refused")
}

func TestTLSWithCertificatesOnBothSides(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	port := fmt.Sprint(testserver.Port(t))
	testserver.StartRedis(t, "--requirepass", secret, "--tls-port", port,
		"--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	address := "://:" + secret + "@127.0.0.1:" + port
	full := "rediss" + address + "?ca_file=" + cert + "&cert_file=" + cert + "&key_file=" + key
	r := reader(t, full)
	r.Append(t, "a")
	r.Want(t, "a")
	reader(t, full+"&server_name=redis.test")

	wantOpenError(t, full+"&server_name=other.test", "server_name")
	wantOpenError(t, "rediss"+address, "ca_file")
	wantOpenError(t, "rediss"+address+"?ca_file="+key, "no certificate")
	wantOpenError(t, "redis"+address, "rediss://")
}

func selfSigned(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"redis.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "redis.test"
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	if err := errors.Join(certErr, keyErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return certFile, keyFile
}
