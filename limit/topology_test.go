//go:build !docker

// These tests signal and wire up server processes, which containers cannot stand in for.

package limit_test

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/limit"
)

const password = "topology"

type node struct {
	*localstack.Server
	redis.UniversalClient
	host, port string
}

func startNode(t *testing.T, config string, args ...string) node {
	server, err := localstack.RedisWith(config, args...)(t.Context(), t.TempDir(), password)
	testenv.Check(t, err)
	t.Cleanup(server.Stop)
	address, _ := url.Parse(server.URL)
	return node{server, testenv.RedisClient(t, server.URL), address.Hostname(), address.Port()}
}

func TestAFrozenRedisDoesNotChargeWhatWasDecidedWithoutIt(t *testing.T) {
	t.Parallel()
	server := startNode(t, "")
	limiter, hit := connect(t, server.URL, limit.Config{Timeout: time.Second}), hourly("rule", 10)
	wantPasses(t, limiter, 3, 3, hit)
	testenv.Check(t, server.Signal(syscall.SIGSTOP))
	wantPasses(t, limiter, 2, 2, hit)
	time.Sleep(200 * time.Millisecond) // well past the deadline of the script that waits in its socket
	testenv.Check(t, server.Signal(syscall.SIGCONT))
	awaitRedis(t, limiter)
	wantPasses(t, connect(t, server.URL, limit.Config{}), 5, 10, hit)
}

func TestOnACluster(t *testing.T) {
	t.Parallel()
	var nodes []node
	var firstBus string
	for i := range 3 {
		_, bus, _ := net.SplitHostPort(testenv.FreeAddress(t))
		n := startNode(t, "cluster-enabled yes\ncluster-port "+bus+"\n")
		testenv.Check(t, n.ClusterAddSlotsRange(t.Context(), i*16384/3, (i+1)*16384/3-1).Err())
		if nodes = append(nodes, n); i == 0 {
			firstBus = bus
		} else {
			testenv.Check(t, n.Do(t.Context(), "CLUSTER", "MEET", nodes[0].host, nodes[0].port, firstBus).Err())
		}
	}
	for _, n := range nodes {
		testenv.Eventually(t, "the cluster", func() bool { return strings.Contains(n.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}

	for _, namespace := range []string{"a", "b", "c"} { // one slot on each node
		config := limit.Config{Namespace: namespace}
		first, second := connect(t, "redis+cluster"+strings.TrimPrefix(nodes[0].URL, "redis"), config), connect(t, "redis+cluster"+strings.TrimPrefix(nodes[1].URL, "redis"), config)
		wantPasses(t, first, 3, 10, hourly("phone", 3), hourly("global", 10))
		got, err := second.AllowGroup(t.Context(), limit.Group{
			Shared: []limit.Hit{hourly("global", 10)}, Each: []limit.Rule{hourly("phone", 3).Rule}, Items: []limit.Item{{}, {Value: "x"}, {Value: "y"}},
		})
		if err != nil || got.Decided != 3 || len(got.Refused) != 1 {
			t.Fatalf("got %+v, %v", got, err)
		}
		testenv.Check(t, second.RefundGroup(t.Context(), got, 2))
		testenv.Check(t, second.Extend(t.Context(), limit.Rule{Name: "phone", Window: 2 * time.Hour}))
		wantPasses(t, first, 6, 10, hourly("global", 10))
		if first.Local() || second.Local() {
			t.Error("local memory decided")
		}
	}
	for i, n := range nodes {
		if n.DBSize(t.Context()).Val() == 0 {
			t.Errorf("node %d has no keys", i)
		}
	}
}

func TestThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	master := startNode(t, "repl-diskless-sync-delay 0\n")
	replica := startNode(t, fmt.Sprintf("replicaof %s %s\nmasterauth %s\n", master.host, master.port, password))
	testenv.Eventually(t, "the replica", func() bool { return strings.Contains(replica.Info(t.Context()).Val(), "master_link_status:up") })
	sentinel := startNode(t, fmt.Sprintf("sentinel monitor main %s %s 1\nsentinel auth-pass main %s\nsentinel down-after-milliseconds main 2000\n"+
		"sentinel failover-timeout main 5000\n", master.host, master.port, password), "--sentinel")

	address := "redis+sentinel" + strings.TrimPrefix(sentinel.URL, "redis") + "?master_name=main&password=" + password
	limiter, hit := connect(t, address, limit.Config{}), hourly("rule", 10)
	wantPasses(t, limiter, 3, 3, hit)
	testenv.Eventually(t, "the copy", func() bool { return replica.StrLen(t.Context(), "limit:{default}:rule:").Val() == 8+3*22 })
	testenv.Eventually(t, "the sentinel", func() bool { return strings.Contains(sentinel.Info(t.Context()).Val(), "slaves=1") })
	testenv.Check(t, master.Signal(syscall.SIGKILL))
	wantPasses(t, limiter, 2, 2, hit)
	awaitRedis(t, limiter)
	wantPasses(t, connect(t, replica.URL, limit.Config{}), 5, 10, hit)
}
