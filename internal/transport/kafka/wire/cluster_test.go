package wire

import (
	"context"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/protocol/metadata"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOneSilentConnectionRetiresAllIdleOnes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ timeout, cancelAfter time.Duration }{
		"timed out": {50 * time.Millisecond, time.Hour},
		"cancelled": {time.Hour, longSilence + 100*time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			server := kfake.MustCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, "t"))
			defer server.Close()
			addresses := server.ListenAddrs()
			cluster, other := NewCluster(addresses[:1], Login{}, 10*time.Second), NewCluster(addresses, Login{}, 10*time.Second)
			defer cluster.Close()
			defer other.Close()
			ask := func(cluster *Cluster, address string) {
				if _, err := Call[*metadata.Response](t.Context(), cluster, Route{Address: address}, cluster.Timeout, &metadata.Request{}); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := cluster.Leaders(t.Context(), "t"); err != nil {
				t.Fatal(err)
			}
			ask(cluster, addresses[1])
			ask(other, addresses[2]) // which the first knows only from the metadata

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
				time.AfterFunc(c.cancelAfter, cancel)
				return nil, nil, true // no answer
			})
			if _, err := Call[*metadata.Response](ctx, cluster, Route{Address: addresses[0]}, c.timeout, &metadata.Request{}); err == nil {
				t.Fatal("the silent broker answered")
			}
			for i, c := range []*Cluster{cluster, other} {
				idle := c.pool(Route{Address: addresses[1+i]})
				if c.takeIdle(t.Context(), idle) != nil {
					t.Errorf("client %d would use a connection from before the silence", i)
				}
				if ask(c, addresses[1+i]); len(idle.idle) != 1 || !idle.idle[0].fit() {
					t.Errorf("client %d would not use its new connection again", i)
				}
			}
		})
	}
}
