package main

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cairndb/cairn/compat/resptest"
)

// TestGoRedis stores more than the budget, in all five types, through go-redis
// with its default handshake and protocol.
func TestGoRedis(t *testing.T) {
	ctx, entries := t.Context(), largeDataset()
	connect := func(server *resptest.Process) *redis.Client {
		// A retry would repeat writes, and a loaded machine may miss the default timeout.
		client := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, ReadTimeout: patience})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}

	store := func(server *resptest.Process) {
		pipeline := connect(server).Pipeline()
		flush := func() {
			if _, err := pipeline.Exec(ctx); err != nil {
				t.Fatal(err)
			}
		}
		for _, e := range entries {
			for command := range e.writes() {
				args := make([]any, len(command))
				for i, arg := range command {
					args[i] = arg
				}
				if pipeline.Do(ctx, args...); pipeline.Len() == 500 {
					flush()
				}
			}
		}
		flush()
	}

	read := func(server *resptest.Process) {
		client := connect(server)
		for batch := range slices.Chunk(entries, 100) {
			replies, err := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
				for _, e := range batch {
					switch e.kind {
					case "string":
						pipeline.Get(ctx, e.key)
					case "hash":
						pipeline.HGetAll(ctx, e.key)
					case "list":
						pipeline.LRange(ctx, e.key, 0, -1)
					case "set":
						pipeline.SMembers(ctx, e.key)
					case "zset":
						pipeline.ZRangeWithScores(ctx, e.key, 0, -1)
					}
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			for i, e := range batch {
				e.verify(t, replyStrings(replies[i]))
			}
		}

		scan := client.Scan(ctx, 0, "", 1000).Iterator()
		keys := slices.Collect(scan.Vals(ctx))
		if err := scan.Err(); err != nil {
			t.Fatal(err)
		}
		verifyKeys(t, keys, entries)
		if size, err := client.DBSize(ctx).Result(); err != nil || size != int64(len(entries)) {
			t.Fatalf("DBSIZE: got %d, %v; want %d", size, err, len(entries))
		}
	}
	acrossKill(t, store, read)
}

func replyStrings(reply redis.Cmder) (all []string) {
	switch reply := reply.(type) {
	case *redis.StringCmd:
		all = append(all, reply.Val())
	case *redis.StringSliceCmd:
		all = reply.Val()
	case *redis.MapStringStringCmd:
		for field, value := range reply.Val() {
			all = append(all, field, value)
		}
	case *redis.ZSliceCmd:
		for _, z := range reply.Val() {
			all = append(all, fmt.Sprint(z.Member), strconv.FormatFloat(z.Score, 'f', -1, 64))
		}
	}
	return all
}
