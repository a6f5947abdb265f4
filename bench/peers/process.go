package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// command returns the command that runs a client in a folder, which is also its home.
func command(j *job, c client, t task, dir string) *exec.Cmd {
	if c.program != "sluice" {
		driver, _ := filepath.Abs("drivers/run_" + strings.ReplaceAll(c.program, "-", "_") + ".py")
		return isolated(dir, filepath.Join(*work, "envs", c.program, "bin", "python"), driver)
	}
	provider := "openai"
	if j.trained {
		provider = "ollama"
	}
	args := []string{
		"run", "rows.csv", "--out", "answers.jsonl", "--provider", provider, "--base-url", t.URL, "--model", t.Model,
		"--system", t.Instructions, "--prompt", "{{text}}", "--pack", c.setting,
	}
	if t.Labels {
		args = append(args, "--field", "label:positive|negative")
	}
	return isolated(dir, filepath.Join(*work, "sluice"), args...)
}

// isolated returns a command that inherits no settings or keys, and whose telemetry and downloads are off.
func isolated(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "OPENAI_API_KEY=unused",
		"DO_NOT_TRACK=1", "TELEMETRY_ENABLED=false", "NEMO_TELEMETRY_ENABLED=false", "DAFT_ANALYTICS_ENABLED=0",
		"CURATOR_VIEWER=0", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1", "LITELLM_LOCAL_MODEL_COST_MAP=True",
		// LiteLLM ships the tables that tiktoken would download.
		"TIKTOKEN_CACHE_DIR=" + filepath.Join(*work,
			"envs/litellm/lib/python3.12/site-packages/litellm/litellm_core_utils/tokenizers"),
	}
	return cmd
}

// usage is what a client's processes took, after their imports.
type usage struct {
	elapsed, processor time.Duration
	megabytes          int
}

// importing keeps the clients that are starting from starving those that are being timed.
var importing = make(chan struct{}, runtime.NumCPU())

// run adds a process's usage. It kills the process once stop returns true. A client that fails is no error: it has
// lost its rows.
func (u *usage) run(cmd *exec.Cmd, stop func() bool) error {
	output, err := os.OpenFile(filepath.Join(cmd.Dir, "output.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	imports, err := start(cmd)
	if err != nil {
		return err
	}
	began := time.Now().Add(-u.elapsed)
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-tick:
			u.elapsed = time.Since(began)
			u.megabytes = max(u.megabytes, peakMegabytes(cmd.Process.Pid))
			if stop() {
				_ = cmd.Process.Kill() // It may have just ended.
			}
		case err := <-ended:
			u.elapsed = time.Since(began)
			u.processor += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime() - imports
			if err != nil {
				log.Printf("%s: %v", output.Name(), err)
			}
			return nil
		}
	}
}

// start starts a client and waits for its imports, whose processor time it returns. Sluice has none to leave out.
func start(cmd *exec.Cmd) (time.Duration, error) {
	importing <- struct{}{}
	defer func() { <-importing }()
	if filepath.Base(cmd.Path) == "sluice" {
		return 0, cmd.Start()
	}
	ready, w, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer ready.Close()
	cmd.ExtraFiles = []*os.File{w}
	cmd.Env = append(cmd.Env, "READY_FD=3")
	err = cmd.Start()
	w.Close()
	if err != nil {
		return 0, err
	}
	var seconds float64
	if _, err := fmt.Fscan(ready, &seconds); err != nil {
		return 0, fmt.Errorf("the driver in %s did not start: %w", cmd.Dir, err)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// peakMegabytes returns the most memory that a running process has held. The figure that Linux gives at its exit
// would include that of its parent.
func peakMegabytes(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // A process that has ended counts as 0.
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, _ = fmt.Sscan(peak, &kilobytes)
	return kilobytes / 1000
}

// load returns the machine's load average over the last minute.
func load() float64 {
	averages, _ := os.ReadFile("/proc/loadavg")
	var minute float64
	_, _ = fmt.Sscan(string(averages), &minute)
	return minute
}
