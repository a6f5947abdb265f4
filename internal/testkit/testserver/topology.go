package testserver

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// StartCluster starts a Redis cluster of three primaries.
func StartCluster(t testing.TB) []*Redis {
	t.Helper()
	const size, slots = 3, 16384
	nodes := make([]*Redis, size)
	var firstBus string
	for i := range nodes {
		bus := strconv.Itoa(Port(t))
		nodes[i] = StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		nodes[i].Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		nodes[i].Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/size), strconv.Itoa((i+1)*slots/size-1))
		if i == 0 {
			firstBus = bus
		} else {
			nodes[i].Do("CLUSTER", "MEET", "127.0.0.1", strconv.Itoa(nodes[0].Port), firstBus)
		}
	}
	for _, node := range nodes {
		Eventually(t, "the cluster to form", func() bool {
			return strings.Contains(node.Do("CLUSTER", "INFO"), "cluster_state:ok")
		})
	}
	return nodes
}

// StartReplica starts a server with further arguments, and waits until it has
// a copy of r's data.
func (r *Redis) StartReplica(args ...string) *Redis {
	r.t.Helper()
	r.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	replica := StartRedis(r.t, append([]string{"--replicaof", "127.0.0.1", strconv.Itoa(r.Port)}, args...)...)
	Eventually(r.t, "the replica to catch up", func() bool {
		return strings.Contains(replica.Do("INFO", "replication"), "master_link_status:up")
	})
	return replica
}

// StartSentinel starts a sentinel with further arguments. It knows r, which
// must have a replica, as "main", and replaces it after a second of silence.
func (r *Redis) StartSentinel(args ...string) *Redis {
	r.t.Helper()
	config := fmt.Sprintf(`sentinel monitor main 127.0.0.1 %d 1
sentinel down-after-milliseconds main 1000
sentinel failover-timeout main 3000
`, r.Port)
	if password := r.password(); password != "" {
		config += "sentinel auth-pass main " + password + "\n"
	}
	sentinel := startRedis(r.t, config, append([]string{"--sentinel"}, args...))
	Eventually(r.t, "the sentinel to reach the replica", func() bool {
		return strings.Contains(sentinel.Do("SENTINEL", "REPLICAS", "main"), "master-link-status\nok")
	})
	return sentinel
}
