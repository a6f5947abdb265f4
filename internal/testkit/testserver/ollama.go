package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const ollamaHint = "install Ollama 0.24.0 (conda-forge: micromamba install ollama=0.24.0)"

// OllamaModel is the name under which an [Ollama] serves its model.
const OllamaModel = "trained"

// modelfile names a model's folder, and adds what Ollama does not read from it: the
// chat template, which is ChatML, and its stop word. It allows one thread, since
// several spin while they wait for each other, and crawl on a busy machine.
const modelfile = `FROM %s
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
`

// An Ollama is Ollama's server with a trained chat model, quantized to 8 bits.
type Ollama struct {
	*Process
	// URL is the server's root. OpenAI's API is under /v1.
	URL string
}

// StartOllama starts a server with a model from Hugging Face that uses ChatML,
// such as HuggingFaceTB/SmolLM2-135M-Instruct, and with further environment
// variables. If the model cannot be downloaded, it skips the test, also in CI.
func StartOllama(t testing.TB, model string, env ...string) *Ollama {
	t.Helper()
	program := Need(t, "ollama", ollamaHint)
	folder := download(t, model)
	address := loopback(Port(t))
	home := t.TempDir()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir = home
		cmd.Env = append([]string{"HOME=" + home, "OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1"}, env...)
		return cmd
	}
	o := &Ollama{Process: StartProcess(t, command("serve")), URL: "http://" + address}
	// The model runs in a child process, which a server that is killed leaves behind.
	t.Cleanup(func() { o.stop(os.Interrupt) })
	o.await(t, func() bool { return command("list").Run() == nil })

	err := os.WriteFile(filepath.Join(home, "Modelfile"), fmt.Appendf(nil, modelfile, folder), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	out, err := command("create", OllamaModel, "--quantize", "q8_0").CombinedOutput()
	if err != nil {
		t.Fatalf("Ollama cannot import %s: %v\n%s", model, err, out)
	}
	return o
}

// download returns the folder in the user's cache that holds a model's weights
// and tokenizer. It fetches the files that are not there yet.
func download(t testing.TB, model string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	// Hugging Face's own cache consists of symbolic links, which Ollama refuses.
	folder := filepath.Join(cache, "sluice-test-models", model)
	const script = "import sys, huggingface_hub as hub\n" +
		"for name in sys.argv[3:]: hub.hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])"
	cmd := exec.CommandContext(t.Context(), Python(t, "huggingface_hub"), "-c", script, model, folder,
		"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
	cmd.Env = append(os.Environ(), "HF_HUB_DISABLE_TELEMETRY=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Skipf("%s cannot be downloaded: check that huggingface.co can be reached, or set HF_ENDPOINT to a mirror\n%s",
			model, out)
	}
	return folder
}
