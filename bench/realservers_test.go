package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/httprate"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Each function here starts one program with a route for each cell, and gives the cells their URLs.

// answer stands in for a model behind a limiter.
func answer(c *cell) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fastest, slowest := c.latency()
		time.Sleep(fastest + rand.N(slowest-fastest+1))
		fmt.Fprint(w, `{"choices":[{"message":{"content":"ok"}}]}`)
	})
}

func listen(t *testing.T, handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// newAddress returns a free address, and directs the cell to it.
func newAddress(t *testing.T, c *cell) string {
	address := fmt.Sprint("127.0.0.1:", testserver.Port(t))
	c.url = "http://" + address
	return address
}

func writeConfig(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startListening(t *testing.T, cmd *exec.Cmd, address string) {
	testserver.StartProcess(t, cmd)
	testserver.Eventually(t, cmd.Path+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func startNode(t *testing.T, cells []*cell) {
	node := testserver.Need(t, "node", "install Node.js")
	if _, err := os.Stat("limiters/node_modules"); err != nil {
		t.Skip("the limiters are not installed: run npm install in bench/limiters")
	}
	port := testserver.Port(t)
	var specs []map[string]any
	for i, c := range cells {
		c.url = fmt.Sprintf("http://127.0.0.1:%d/%d", port, i)
		specs = append(specs, map[string]any{
			"flexible": strings.HasPrefix(c.name, "rate-limiter-flexible"), "headers": c.option,
			"n": c.limit.N, "seconds": c.limit.Per.Seconds(), "penalty": c.limit.Penalty.Seconds(),
		})
	}
	list, _ := json.Marshal(specs)
	cmd := exec.Command(node, "limiters/server.js", fmt.Sprint(port), string(list))
	startListening(t, cmd, fmt.Sprint("127.0.0.1:", port))
}

func startHTTPRate(t *testing.T, cells []*cell) {
	for _, c := range cells {
		c.startLate = func() {
			limiter := httprate.NewRateLimiter(c.limit.N, c.limit.Per)
			c.url = listen(t, limiter.Handler(answer(c)))
		}
	}
}

func startHAProxy(t *testing.T, cells []*cell) {
	haproxy := testserver.Need(t, "haproxy", "install haproxy")
	var config strings.Builder
	config.WriteString("defaults\n mode http\n timeout connect 5s\n timeout client 2m\n timeout server 2m\n")
	var address string
	for i, c := range cells {
		address = newAddress(t, c)
		rule := fmt.Sprintf("deny deny_status 429 if { sc_http_req_rate(0) gt %d }", c.limit.N)
		if !c.limit.CountsRefusals {
			rule = fmt.Sprintf("deny deny_status 429 if { sc_gpc0_rate(0) ge %d }\n http-request sc-inc-gpc0(0)", c.limit.N)
		}
		fmt.Fprintf(&config,
			"listen cell%d\n bind %s\n stick-table type ip size 10 expire 10m store gpc0,%s(%.0fs)\n",
			i, address, c.option, c.limit.Per.Seconds())
		fmt.Fprintf(&config, " http-request track-sc0 src\n http-request %s\n server model %s\n",
			rule, strings.TrimPrefix(listen(t, answer(c)), "http://"))
	}
	startListening(t, exec.Command(haproxy, "-db", "-f", writeConfig(t, "haproxy.cfg", config.String())), address)
}

func startNginx(t *testing.T, cells []*cell) {
	nginx := testserver.Need(t, "nginx", "install nginx")
	var config strings.Builder
	config.WriteString(`daemon off; master_process off; pid nginx.pid; error_log stderr crit;
		events { worker_connections 4096; }
		http { access_log off; limit_req_status 429; client_body_temp_path tmp; proxy_temp_path tmp;
			fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;`)
	var address string
	for i, c := range cells {
		address = newAddress(t, c)
		fmt.Fprintf(&config, "limit_req_zone $server_port zone=cell%d:1m rate=%dr/s;", i, c.limit.N)
		fmt.Fprintf(&config, "server { listen %s; location / { limit_req zone=cell%d %s; proxy_pass %s; } }",
			address, i, c.option, listen(t, answer(c)))
	}
	path := writeConfig(t, "nginx.conf", config.String()+"}")
	startListening(t, exec.Command(nginx, "-p", filepath.Dir(path), "-c", path, "-e", "stderr"), address)
}

func startTraefik(t *testing.T, cells []*cell) {
	traefik := testserver.Need(t, "traefik", "install traefik")
	address := fmt.Sprint("127.0.0.1:", testserver.Port(t))
	var config strings.Builder
	config.WriteString("[http.routers.ready]\nrule = 'Path(`/ready`)'\nservice = 'noop@internal'\n")
	for i, c := range cells {
		c.url = fmt.Sprintf("http://%s/%d", address, i)
		limit := fmt.Sprintf("rateLimit]\naverage = %d\nperiod = '%v'\nburst = %d", c.limit.N, c.limit.Per, c.limit.Burst)
		if c.limit.Unit == sluice.InFlight {
			limit = fmt.Sprintf("inFlightReq]\namount = %d", c.limit.N)
		}
		fmt.Fprintf(&config, "[http.routers.c%d]\nrule = 'PathPrefix(`/%[1]d/`)'\nservice = 'c%[1]d'\n"+
			"middlewares = ['c%[1]d']\n[http.middlewares.c%[1]d.%s\n"+
			"[[http.services.c%[1]d.loadBalancer.servers]]\nurl = %[3]q\n",
			i, limit, listen(t, answer(c)))
	}
	cmd := exec.Command(traefik, "--entrypoints.web.address="+address, "--global.checknewversion=false",
		"--providers.file.filename="+writeConfig(t, "routes.toml", config.String()))
	startListening(t, cmd, address)
	testserver.Eventually(t, "Traefik to read its routes", func() bool {
		resp, err := http.Get("http://" + address + "/ready")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode != http.StatusNotFound
	})
}

func startLiteLLM(t *testing.T, cells []*cell) {
	litellm := testserver.Need(t, "litellm", "install litellm with its proxy")
	port := testserver.Port(t)
	var config strings.Builder
	config.WriteString("general_settings: {custom_auth: keys.authenticate}\n" +
		"router_settings: {optional_pre_call_checks: [enforce_model_rate_limits], num_retries: 0}\nmodel_list:\n" +
		"- {model_name: warm, litellm_params: {model: openai/warm, api_key: none, mock_response: ok, mock_delay: 0.1}}\n")
	for i, c := range cells {
		c.url, c.model = fmt.Sprint("http://127.0.0.1:", port), fmt.Sprint("cell", i)
		c.key = fmt.Sprintf("sk-%s-%d", c.option, c.limit.N)
		ofModel := ""
		if c.limit.PerModel {
			c.key, ofModel = "sk-max_budget-1000", fmt.Sprintf(", %s: %d", c.option, c.limit.N)
		}
		fastest, _ := c.latency()
		fmt.Fprintf(&config, "- {model_name: %s, litellm_params: {model: openai/%[1]s, api_key: none, "+
			"mock_response: ok, mock_delay: %g%s}}\n", c.model, fastest.Seconds(), ofModel)
	}
	path := writeConfig(t, "litellm.yaml", config.String())
	// LiteLLM looks for the module beside its configuration.
	if err := os.CopyFS(filepath.Dir(path), os.DirFS("limiters/litellm")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(litellm, "--host", "127.0.0.1", "--port", fmt.Sprint(port), "--config", path, "--telemetry",
		"False")
	cmd.Env = append(os.Environ(), "LITELLM_LOCAL_MODEL_COST_MAP=True", "PYTHONPATH="+filepath.Dir(path))
	// It does not start without a master key. The cells have keys of their own.
	cmd.Env = append(cmd.Env, fmt.Sprintf("LITELLM_MASTER_KEY=sk-%016x%016x", rand.Uint64(), rand.Uint64()))
	startListening(t, cmd, fmt.Sprint("127.0.0.1:", port))
	// Its first call loads modules for seconds.
	first := cell{url: cells[0].url, key: "sk-max_budget-1000", model: "warm"}
	if !first.ask(t.Context(), http.DefaultTransport) {
		t.Error("LiteLLM does not answer")
	}
}
