package redisstore

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/storetest"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func reader(t *testing.T, url string) *storetest.Reader {
	t.Helper()
	store, err := Open(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return &storetest.Reader{Store: store, Account: "a"}
}

// persist appends a record as soon as the server can be reached.
func persist(t *testing.T, r *storetest.Reader, record string) (tail sluice.Tail) {
	t.Helper()
	testserver.Eventually(t, "an append to succeed", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		tail, err = r.Try(ctx, sluice.Write{Record: []byte(record), Keep: time.Hour})
		return err == nil
	})
	return tail
}

// setClock makes the log look as it would had the server's clock been set by
// step after its last record.
func setClock(server *testserver.Redis, r *storetest.Reader, step time.Duration) {
	server.Do("EVAL", `
		local last = redis.call('LINDEX', KEYS[1], -1)
		local index, stamp, clock = struct.unpack('>ddd', last)
		redis.call('LSET', KEYS[1], -1, struct.pack('>ddd', index, stamp - ARGV[1], clock - ARGV[1]) .. last:sub(25))`,
		"1", keyPrefix+r.Account, fmt.Sprint(step.Microseconds()))
	r.At.Time -= int64(step)
}

func TestAnAppendIsOneCommandOnOneKey(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	r := reader(t, server.URL+"/3")
	server.Do("CONFIG", "RESETSTAT")
	for range 50 {
		r.Append(t, "a")
		r.Compact(t, "b")
	}
	stats := server.Do("INFO", "commandstats")
	if !strings.Contains(stats, "cmdstat_evalsha:calls=100,") || strings.Contains(stats, "cmdstat_eval:") {
		t.Errorf("100 appends took these commands:\n%s", stats)
	}
	if keys := server.Do("-n", "3", "KEYS", "sluice:v*"); keys != "sluice:v1:a" {
		t.Errorf("keys: %q", keys)
	}
	if n := server.Do("-n", "3", "LLEN", "sluice:v1:a"); n != "3" {
		t.Errorf("the compacted list has %s elements, want 3", n)
	}
}

func TestSurvivesFlushedScriptsAndARestart(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	r := reader(t, server.URL)
	r.Append(t, "a")
	server.Do("SCRIPT", "FLUSH")
	r.Append(t, "b")

	server.Stop()
	_, err := r.Try(t.Context(), sluice.Write{Record: []byte("x")})
	if err == nil || !strings.Contains(err.Error(), server.Addr) {
		t.Errorf("with the server down, Append returned %v; want an error that names it", err)
	}
	server.Start()
	if !persist(t, r, "x").Lost {
		t.Fatal("the log was not reported lost")
	}
	r.Compact(t, "c")
	other := reader(t, server.URL)
	other.Append(t, "d")
	other.Want(t, "abcd")
}

func TestStampsGoOnWhenTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	r := reader(t, server.URL)
	r.Append(t, "a")
	setClock(server, r, -time.Hour)
	add := func() sluice.Tail { return r.Append(t, "b") }
	storetest.WantRealTime(t, add, func() {}, add)
	// The log is now an hour ahead of the server, and stays so when it is lost.
	storetest.WantRealTime(t, add, func() { server.Do("FLUSHALL") }, func() sluice.Tail { return r.Compact(t, "c") })
}

func TestNoticesATailThatWasLostAndGrewAgain(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	r, other := reader(t, server.URL), reader(t, server.URL)
	r.Append(t, "a")
	r.Append(t, "lost")
	server.Do("RPOP", keyPrefix+"a")
	other.Append(t, "b")
	if other.At.Index != r.At.Index {
		t.Fatalf("the readers are at %v and %v, want one index", r.At, other.At)
	}
	r.Compact(t, "c")
	r.Want(t, "abc")
}

func TestAFrozenServerDoesNotOutlastTheContext(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	r := reader(t, server.URL)
	thaw := server.Freeze(t)
	for range 3 { // The first uses an open connection, and the others new ones.
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		start := time.Now()
		_, err := r.Try(ctx, sluice.Write{Record: []byte("x")})
		cancel()
		if took := time.Since(start); err == nil || took > 3*time.Second {
			t.Errorf("Append returned %v after %v", err, took)
		}
	}
	thaw()
	persist(t, r, "a")
}

func TestAForeignValueIsAnError(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	server.Do("SET", keyPrefix+"string", "x")
	server.Do("RPUSH", keyPrefix+"list", "x")
	r := reader(t, server.URL)
	for _, r.Account = range []string{"string", "list"} {
		if _, err := r.Try(t.Context(), sluice.Write{Record: []byte("a")}); err == nil {
			t.Errorf("Append to a %s succeeded", r.Account)
		}
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t)
	store := reader(t, nodes[1].URL).Store
	var accounts []string
	var r *storetest.Reader
	for i := range 20 {
		r = &storetest.Reader{Store: store, Account: fmt.Sprintf("%02d", i)}
		r.Append(t, "a")
		accounts = append(accounts, r.Account)
	}
	if got, err := store.Accounts(t.Context()); err != nil || !slices.Equal(got, accounts) {
		t.Errorf("Accounts = %v, %v", got, err)
	}
	for _, node := range nodes {
		if node.Do("KEYS", keyPrefix+"*") == "" {
			t.Errorf("%s holds no account", node.Addr)
		}
	}

	// The last account moves to another node, and is used at each stage.
	key := keyPrefix + r.Account
	i := slices.IndexFunc(nodes, func(n *testserver.Redis) bool { return n.Do("KEYS", key) != "" })
	from, to := nodes[i], nodes[(i+1)%len(nodes)]
	slot := from.Do("CLUSTER", "KEYSLOT", key)
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do("CLUSTER", "MYID"))
	r.Append(t, "b")
	from.Do("MIGRATE", "127.0.0.1", strconv.Itoa(to.Port), key, "0", "30000")
	r.Append(t, "c")
	for _, node := range []*testserver.Redis{to, from} {
		node.Do("CLUSTER", "SETSLOT", slot, "NODE", to.Do("CLUSTER", "MYID"))
	}
	r.Append(t, "d")
	r.Want(t, "abcd")
}

func TestClusterReplacesAPrimaryThatHangs(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t)
	r := reader(t, nodes[0].URL)
	r.Append(t, "a")
	primary := nodes[slices.IndexFunc(nodes, func(n *testserver.Redis) bool { return n.Do("KEYS", keyPrefix+"a") != "" })]
	primary.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")

	bus := strconv.Itoa(testserver.Port(t))
	replica := testserver.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
	for _, node := range nodes {
		node.Do("CLUSTER", "MEET", "127.0.0.1", strconv.Itoa(replica.Port), bus)
	}
	testserver.Eventually(t, "the nodes to meet", func() bool {
		return strings.Contains(replica.Do("CLUSTER", "INFO"), "cluster_state:ok")
	})
	replica.Do("CLUSTER", "REPLICATE", primary.Do("CLUSTER", "MYID"))
	testserver.Eventually(t, "replication", func() bool { return replica.Do("KEYS", keyPrefix+"a") != "" })

	primary.Freeze(t)
	replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	persist(t, r, "b")
	r.Want(t, "ab")
}

func TestSentinelReplacesAPrimaryThatHangs(t *testing.T) {
	t.Parallel()
	primary := testserver.StartRedis(t, "--requirepass", "data")
	replica := primary.StartReplica("--requirepass", "data", "--masterauth", "data")
	sentinel := primary.StartSentinel("--requirepass", "watch")
	url := "redis://:data@" + sentinel.Addr + "?sentinel_password=watch"
	wantOpenError(t, url+"&master_set=other", "check master_set")
	wantOpenError(t, "redis://:watch@"+sentinel.Addr, "?master_set=NAME")

	r := reader(t, url+"&master_set=main")
	r.Append(t, "a")
	testserver.Eventually(t, "replication", func() bool { return replica.Do("EXISTS", keyPrefix+"a") == "1" })
	primary.Freeze(t)
	if tail := persist(t, r, "b"); tail.Lost || tail.Restart {
		t.Errorf("the log did not carry over: %+v", tail)
	}
	if got, err := r.Store.Accounts(t.Context()); err != nil || !slices.Equal(got, []string{"a"}) {
		t.Errorf("Accounts = %v, %v", got, err)
	}
}

func TestFollowsAnAddressThatMovesToANewPrimary(t *testing.T) {
	t.Parallel()
	old := testserver.StartRedis(t)
	next := old.StartReplica()
	var target atomic.Pointer[testserver.Redis]
	target.Store(old)
	r := reader(t, "redis://"+forward(t, &target))
	r.Append(t, "a")
	testserver.Eventually(t, "replication", func() bool { return next.Do("EXISTS", keyPrefix+"a") == "1" })

	next.Do("REPLICAOF", "NO", "ONE")
	old.Do("REPLICAOF", "127.0.0.1", strconv.Itoa(next.Port))
	target.Store(next)
	persist(t, r, "b")
	r.Want(t, "ab")
}

// forward returns an address whose new connections go to the current target.
func forward(t *testing.T, target *atomic.Pointer[testserver.Redis]) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // It ends when either side closes.
		to.Close()
	}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target.Load().Addr); err == nil {
				go pipe(client, server)
				go pipe(server, client)
			}
		}
	}()
	return l.Addr().String()
}
