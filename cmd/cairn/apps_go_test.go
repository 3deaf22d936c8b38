//go:build apps

package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/cairndb/cairn/compat/resptest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks a go-redis command's result, as fmt prints it.
func expect[T any](t *testing.T, want string, command interface{ Result() (T, error) }) {
	t.Helper()
	if got, err := command.Result(); err != nil || fmt.Sprint(got) != want {
		t.Fatalf("%v: got %v, error %v; want %s", command, got, err, want)
	}
}

func TestAppGoRedis(t *testing.T) {
	withNewServers(t, func(t *testing.T, server *resptest.Process) {
		for _, protocol := range []int{2, 3} {
			client := redis.NewClient(&redis.Options{Addr: server.Addr, Protocol: protocol, DB: protocol, MaxRetries: -1, ReadTimeout: patience})
			t.Cleanup(func() { _ = client.Close() })
			for name, job := range map[string]func(*testing.T, *redis.Client){
				"optimistic counter": optimisticCounter, "rate limit": rateLimit, "work queue": workQueue,
				"consumer group": consumerGroup, "pubsub": pubSub,
			} {
				t.Run(fmt.Sprintf("resp%d %s", protocol, name), func(t *testing.T) { job(t, client) })
			}
		}
	})
}

// inParallel runs work on four goroutines, and fails if any of them does.
func inParallel(t *testing.T, work func(worker int) error) {
	t.Helper()
	var running sync.WaitGroup
	errs := make([]error, 4)
	for i := range errs {
		running.Go(func() { errs[i] = work(i) })
	}
	running.Wait()
	must(t, errors.Join(errs...))
}

func optimisticCounter(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	expect(t, "OK", client.Set(ctx, "counter", 0, 0))
	increment := func(tx *redis.Tx) error {
		n, err := tx.Get(ctx, "counter").Int()
		if err == nil {
			_, err = tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "counter", n+1, 0).Err() })
		}
		return err
	}
	inParallel(t, func(int) error {
		for done := 0; done < 50; {
			if err := client.Watch(ctx, increment, "counter"); err == nil {
				done++
			} else if !errors.Is(err, redis.TxFailedErr) {
				return err
			}
		}
		return nil
	})
	expect(t, "200", client.Get(ctx, "counter"))
}

func rateLimit(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	script := redis.NewScript(`
		local used = redis.call('INCR', KEYS[1])
		if used == 1 then redis.call('EXPIRE', KEYS[1], 3600) end
		return used <= tonumber(ARGV[1]) and 'allowed' or 'refused'`)
	expect(t, "OK", client.ScriptFlush(ctx)) // Run must then fall back from EVALSHA to EVAL.
	for _, want := range []string{"allowed", "allowed", "refused"} {
		expect(t, want, script.Run(ctx, client, []string{"quota"}, 2))
	}
	expect(t, "[true]", script.Exists(ctx, client))
	expect(t, "true", client.Persist(ctx, "quota"))
}

func workQueue(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	inParallel(t, func(worker int) error {
		for i := 1; i <= 50; i++ {
			if worker%2 == 0 {
				if err := client.LPush(ctx, "jobs", i).Err(); err != nil {
					return err
				}
				continue
			}
			job, err := client.BLMove(ctx, "jobs", "working", "RIGHT", "LEFT", patience).Int64()
			if err == nil {
				_, err = client.TxPipelined(ctx, func(p redis.Pipeliner) error {
					p.IncrBy(ctx, "sum", job)
					return p.LRem(ctx, "working", 1, job).Err()
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	expect(t, "2550", client.Get(ctx, "sum"))
	expect(t, "0", client.Exists(ctx, "jobs", "working"))
}

func consumerGroup(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	expect(t, "OK", client.XGroupCreateMkStream(ctx, "events", "group", "$"))
	inParallel(t, func(worker int) error {
		for i := range 50 {
			if worker%2 == 0 {
				if err := client.XAdd(ctx, &redis.XAddArgs{Stream: "events", Values: []string{"n", strconv.Itoa(i)}}).Err(); err != nil {
					return err
				}
				continue
			}
			read, err := client.XReadGroup(ctx, &redis.XReadGroupArgs{
				Group: "group", Consumer: strconv.Itoa(worker), Streams: []string{"events", ">"}, Count: 1, Block: patience,
			}).Result()
			if err == nil && worker == 1 { // Worker 3 acknowledges nothing.
				err = client.XAck(ctx, "events", "group", read[0].Messages[0].ID).Err()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	claimed, _, err := client.XAutoClaim(ctx, &redis.XAutoClaimArgs{Stream: "events", Group: "group", Consumer: "heir", Start: "0"}).Result()
	must(t, err)
	pending, err := client.XPending(ctx, "events", "group").Result()
	must(t, err)
	info, err := client.XInfoStreamFull(ctx, "events", 0).Result()
	must(t, err)
	if len(claimed) != 50 || fmt.Sprint(pending.Consumers) != "map[heir:50]" || info.Length != 100 || info.Groups[0].EntriesRead != 100 {
		t.Fatalf("claimed %d; pending %+v; stream %+v", len(claimed), pending, info)
	}
}

func pubSub(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	prefix := fmt.Sprintf("news%d.", client.Options().DB)
	subscription := client.PSubscribe(ctx, prefix+"*")
	defer func() { _ = subscription.Close() }()
	_, err := subscription.Receive(ctx)
	must(t, err)
	for _, topic := range []string{"sport", "art"} {
		expect(t, "1", client.Publish(ctx, prefix+topic, "on "+topic))
		must(t, subscription.Ping(ctx))
		message, err := subscription.ReceiveMessage(ctx)
		if err != nil || message.Channel != prefix+topic || message.Payload != "on "+topic {
			t.Fatalf("got %v, error %v", message, err)
		}
	}
}

// TestAppRueidisCaching has rueidis cache a key for an hour, so that only the
// server's invalidation can make it see a change.
func TestAppRueidisCaching(t *testing.T) {
	withNewServers(t, func(t *testing.T, server *resptest.Process) {
		for _, mode := range []string{"OPTIN", "OPTOUT", "BCAST PREFIX price:"} {
			t.Run(mode, func(t *testing.T) { cacheAndInvalidate(t, server, strings.Fields(mode)) })
		}
	})
}

func cacheAndInvalidate(t *testing.T, server *resptest.Process, tracking []string) {
	other := server.Connect(t)
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Addr}, ClientTrackingOptions: tracking, PipelineMultiplex: -1})
	must(t, err)
	defer client.Close()
	// cached waits until the price is want, and comes from the cache. A missing key is "".
	cached := func(want string) {
		t.Helper()
		eventually(t, fmt.Sprintf("%q in the cache", want), func() bool {
			result := client.DoCache(t.Context(), client.B().Get().Key("price:tea").Cache(), time.Hour)
			got, err := result.ToString()
			if !rueidis.IsRedisNil(err) {
				must(t, err)
			}
			return got == want && result.IsCacheHit()
		})
	}
	cached("")
	do(t, other, "SET", "price:tea", "1")
	cached("1")
	do(t, other, "EVAL", "return redis.call('INCR', 'price:tea')", "0")
	cached("2")
	lastReply(t, other, [][]string{{"MULTI"}, {"INCR", "price:tea"}, {"EXEC"}})
	cached("3")
	must(t, client.Do(t.Context(), client.B().Incr().Key("price:tea").Build()).Error())
	cached("4")
	do(t, other, "PEXPIRE", "price:tea", "50")
	cached("")
	do(t, other, "SET", "price:tea", "5")
	cached("5")
	do(t, other, "FLUSHALL")
	cached("")
}

// TestAppRueidisLock uses a lock whose waiters are woken by invalidations.
func TestAppRueidisLock(t *testing.T) {
	withNewServers(t, func(t *testing.T, server *resptest.Process) {
		inParallel(t, func(int) error {
			option := rueidis.ClientOption{InitAddress: []string{server.Addr}}
			locker, err := rueidislock.NewLocker(rueidislock.LockerOption{ClientOption: option, KeyMajority: 1, KeyValidity: patience, TryNextAfter: patience})
			if err != nil {
				return err
			}
			defer locker.Close()
			client := locker.Client()
			for range 10 {
				ctx, release, err := locker.WithContext(t.Context(), "ledger")
				if err != nil {
					return err
				}
				entries, err := client.Do(ctx, client.B().Strlen().Key("entries").Build()).AsInt64()
				if err == nil {
					err = client.Do(ctx, client.B().Set().Key("entries").Value(strings.Repeat("x", int(entries)+1)).Build()).Error()
				}
				if release(); err != nil {
					return err
				}
			}
			return nil
		})
		if got := do(t, server.Connect(t), "STRLEN", "entries").Int(); got != 40 {
			t.Fatalf("%d of 40 updates under the lock survived", got)
		}
	})
}
