package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/sluicetest"
)

const (
	proxyJob     = "proxy"
	proxyCallers = 64
	proxyWarmUp  = 3 * time.Second
	proxyTime    = 10 * time.Second
)

var proxies = []client{{"sluice", defaults}, {"litellm", defaults}, {"litellm", tuned}}

// proxyKey is the callers' key. LiteLLM does not start without one.
var proxyKey = "sk-" + rand.Text() + rand.Text()

// measureProxy counts the calls that a proxy passes to a provider that has no quota and no latency.
func measureProxy(c client) (result, error) {
	upstream := httptest.NewServer(sluicetest.New(sluicetest.Config{Dialect: sluicetest.OpenAI}))
	defer upstream.Close()
	cmd, url, err := proxyCommand(c, upstream.URL)
	if err != nil {
		return result{}, err
	}
	if err := cmd.Start(); err != nil {
		return result{}, err
	}
	defer func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // LiteLLM then ends its workers.
		_ = cmd.Wait()
	}()
	caller := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: proxyCallers}, Timeout: time.Minute}
	defer caller.CloseIdleConnections()
	for began := time.Now(); !call(caller, url); time.Sleep(time.Second) {
		if time.Since(began) > patience {
			return result{}, fmt.Errorf("the proxy %s did not start", c)
		}
	}
	callFor(proxyWarmUp, caller, url)
	r := callFor(proxyTime, caller, url)
	r.Job, r.Program, r.Setting = proxyJob, c.program, c.setting
	r.Megabytes = peakMegabytes(cmd.Process.Pid)
	r.Load = load()
	log.Printf("%+v", r)
	return r, nil
}

// proxyCommand returns the command that starts a proxy on a free port, and the URL of its chat completions.
func proxyCommand(c client, upstream string) (*exec.Cmd, string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	defer listener.Close()
	address := listener.Addr().String()
	dir := filepath.Join(*work, "runs", proxyJob, c.String())
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750)); err != nil {
		return nil, "", err
	}
	if c.program == "sluice" {
		cmd := isolated(dir, filepath.Join(*work, "sluice"), "serve", "--listen", address, "--upstream", "ai="+upstream)
		return cmd, "http://" + address + "/ai/v1/chat/completions", nil
	}
	host, port, _ := net.SplitHostPort(address)
	cmd := isolated(dir, filepath.Join(*work, "envs/litellm/bin/litellm"),
		"--host", host, "--port", port, "--config", "litellm.yaml", "--telemetry", "False")
	cmd.Env = append(cmd.Env, "LITELLM_MASTER_KEY="+proxyKey)
	if c.setting == tuned {
		cmd.Args = append(cmd.Args, "--num_workers", fmt.Sprint(runtime.NumCPU()))
		cmd.Env = append(cmd.Env, "LITELLM_LOG=ERROR", "LITELLM_MODE=PRODUCTION")
	}
	config := "model_list: [{model_name: m, litellm_params: {model: openai/m, api_base: '" + upstream + "/v1'}}]\n"
	err = os.WriteFile(filepath.Join(dir, "litellm.yaml"), []byte(config), 0o600)
	return cmd, "http://" + address + "/v1/chat/completions", err
}

func callFor(length time.Duration, caller *http.Client, url string) result {
	var calls, failed atomic.Int64
	var callers sync.WaitGroup
	began := time.Now()
	for range proxyCallers {
		callers.Go(func() {
			for time.Since(began) < length {
				calls.Add(1)
				if !call(caller, url) {
					failed.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return result{Rows: int(calls.Load()), Lost: int(failed.Load()), Seconds: time.Since(began).Seconds()}
}

// call makes one short call, and reports whether it was answered.
func call(caller *http.Client, url string) bool {
	const body = `{"model":"m","max_tokens":64,"messages":[{"role":"user","content":"` + classify + `"}]}`
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return false
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+proxyKey)
	reply, err := caller.Do(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return err == nil && reply.StatusCode == http.StatusOK
}
