package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Every call is detached in a test that has "Detached" in its name.
func TestDetachedCallsBehaveAsOthersDo(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"bodies":         TestBodiesErrorsAndHeadersPassUnchanged,
		"headers":        TestOnlyEndToEndHeadersAreForwarded,
		"streams":        TestStreamsPassAsTheyCome,
		"broken stream":  TestABrokenStreamDoesNotLookComplete,
		"long stream":    TestAStreamMayOutlastTheClientTimeout,
		"dropped stream": TestDroppedStreamsAreCancelledAndFreeTheirSlots,
		"stalled reader": TestAReaderThatStallsLosesItsStream,
		"wrong address":  TestAWrongAddressIsExplainedWithoutTheKey,
		"waiting":        TestCallsWaitInsteadOfFailing,
		"pause":          TestAPauseIsSatOutByAllWhoHaveTheTime,
		"hanging up":     TestACallerThatHangsUpFreesItsPlace,
		"budgets":        TestOpenCallsAreLimitedInNumberAndBytes,
		"shutdown":       TestShutdownDrainsThenCutsShort,
	} {
		t.Run(name, test)
	}
}

func TestDetachedConnectionsAreUsedAgain(t *testing.T) {
	r := start(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch body, _ := io.ReadAll(req.Body); string(body) {
		case "":
			w.WriteHeader(http.StatusNoContent)
		case "chunked":
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "X-Sum")
			w.(http.Flusher).Flush()
			fallthrough
		default:
			_, _ = w.Write(body)
		}
	}), Config{})
	bodies := []string{"plain", "", "chunked", strings.Repeat("long", 3000), "last"}
	for _, pipelined := range []bool{false, true} {
		conn := r.raw("")
		replies := bufio.NewReader(conn)
		for i, body := range bodies {
			for j, next := range bodies {
				if pipelined && i == 0 || !pipelined && i == j {
					fmt.Fprint(conn, announce(len(next)), next)
				}
			}
			res, err := http.ReadResponse(replies, nil)
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(res.Body)
			if res.Body.Close(); err != nil || string(got) != body {
				t.Fatalf("reply %d is %.20q, %v", i, got, err)
			}
		}
		fmt.Fprint(conn, strings.Replace(announce(0), "\r\n", "\r\nConnection: close\r\n", 1))
		if rest, err := io.ReadAll(replies); err != nil || !strings.HasPrefix(string(rest), "HTTP/1.1 204") {
			t.Errorf("before the connection closed came %q, %v", rest, err)
		}
	}
}
