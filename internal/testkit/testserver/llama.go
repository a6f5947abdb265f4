package testserver

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

const llamaHint = "install llama.cpp (conda-forge: micromamba install llama.cpp; macOS: brew install llama.cpp)"

// LlamaSlots is how many calls a [Llama] works on at once.
const LlamaSlots = 2

// A Llama is llama.cpp's server with a tiny model of random weights. It has the
// real protocol, grammar and queue, and its answers are short strings of letters.
// A token is a byte.
type Llama struct {
	*Process
	// URL is the server's root. OpenAI's API is under /v1.
	URL string
}

// StartLlama starts a server for chat, with further arguments. Each slot has a
// context of 4,096 tokens.
func StartLlama(t testing.TB, args ...string) *Llama {
	t.Helper()
	program := Need(t, "llama-server", llamaHint)
	model := filepath.Join(t.TempDir(), "tiny.gguf")
	err := os.WriteFile(model, tinyModel(), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	port := Port(t)
	cmd := exec.Command(program, "--model", model, "--host", "127.0.0.1", "--port", strconv.Itoa(port),
		"--parallel", strconv.Itoa(LlamaSlots), "--ctx-size", strconv.Itoa(LlamaSlots*modelContext),
		"--threads", "1", "--chat-template", "chatml", "--cache-ram", "0")
	cmd.Args = append(cmd.Args, args...)
	l := &Llama{Process: StartProcess(t, cmd), URL: "http://" + loopback(port)}
	l.await(t, l.healthy)
	return l
}

// StartLlamaEmbeddings starts a server for vectors of [LlamaDimensions]. It
// refuses a text of more than 512 tokens.
func StartLlamaEmbeddings(t testing.TB) *Llama {
	t.Helper()
	return StartLlama(t, "--embeddings", "--pooling", "mean", "--batch-size", "512", "--ubatch-size", "512")
}

func (l *Llama) healthy() bool {
	// An idle connection would hold one of the server's few HTTP threads.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(l.URL + "/health")
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
