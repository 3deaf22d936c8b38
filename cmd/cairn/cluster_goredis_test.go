//go:build compat

package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestClusterOrdealWithGoRedis(t *testing.T) {
	ordeal(t, func(ctx context.Context, c *liveCluster, l *ledger) {
		var writers sync.WaitGroup
		for id := range 2 {
			o := c.clientOptions()
			writers.Go(func() { writeWithGoRedis(ctx, o, id, l) })
		}
		writers.Wait()
	})
}

// nodeWatch is a hook on the client of one node, which has one connection. WAIT counts only on the connection that wrote.
type nodeWatch struct {
	node  *redis.Client
	dials atomic.Int64
}

// lastWrite, in a context, learns which connection took a write.
type lastWrite struct {
	watch *nodeWatch
	dials int64
}

func (w *nodeWatch) note(ctx context.Context, dials int64, cmd redis.Cmder) {
	if last, ok := ctx.Value(lastWrite{}).(*lastWrite); ok && (cmd.Name() == "set" || cmd.Name() == "rpush") {
		*last = lastWrite{w, dials}
	}
}

func (w *nodeWatch) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		w.dials.Add(1)
		return next(ctx, network, addr)
	}
}

func (w *nodeWatch) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		w.note(ctx, w.dials.Load(), cmd)
		return next(ctx, cmd)
	}
}

// ProcessPipelineHook sees a write that follows ASKING.
func (w *nodeWatch) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		w.note(ctx, w.dials.Load(), cmds[len(cmds)-1])
		return next(ctx, cmds)
	}
}

func writeWithGoRedis(ctx context.Context, o *redis.ClusterOptions, id int, l *ledger) {
	o.PoolSize, o.ReadTimeout, o.MaxRedirects, o.ClusterStateReloadInterval = 1, 2*time.Second, 3, time.Second
	client := redis.NewClusterClient(o)
	defer func() { _ = client.Close() }()
	client.OnNewNode(func(node *redis.Client) { node.AddHook(&nodeWatch{node: node}) })
	tags := ordealTags()
	for i := 0; ctx.Err() == nil; i++ {
		time.Sleep(time.Millisecond)
		tag, value := tags[i%len(tags)], fmt.Sprintf("%d-%d", id, i)
		write := []string{"SET", tag + value, "1"}
		if i/len(tags)%2 == 1 {
			write = []string{"RPUSH", tag + "log", value}
		}
		var last lastWrite
		if client.Do(context.WithValue(ctx, lastWrite{}, &last), write[0], write[1], write[2]).Err() != nil {
			continue
		}
		if last.watch.node.Wait(ctx, 1, 200*time.Millisecond).Val() == 1 && last.watch.dials.Load() == last.dials {
			l.confirm(write...)
		}
	}
}
