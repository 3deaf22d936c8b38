"""Everyday use of redis-py, in RESP2 and RESP3."""

import os
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.cache import CacheConfig


def connect(**options):
    return redis.Redis("127.0.0.1", int(os.environ["APP_PORT"]), decode_responses=True, **options)


def wait_until(done):
    while not done():
        time.sleep(0.005)


def in_parallel(work):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: work(), range(100)))


class Resp2(unittest.TestCase):
    protocol = 2

    def setUp(self):
        self.r = self.enterContext(connect(protocol=self.protocol, client_name="app"))
        self.r.flushall()

    def test_info(self):
        self.r.set("a", 1)
        self.r.set("b", 1, ex=1000)
        info = self.r.info()
        self.assertRegex(info["redis_version"], r"^8\.8\.")
        self.assertEqual((info["loading"], info["maxmemory_policy"]), (0, "noeviction"))
        self.assertEqual((info["db0"]["keys"], info["db0"]["expires"]), (2, 1))

    def test_client_and_command(self):
        me = self.r.client_info()
        self.assertEqual(me["name"], "app")
        self.assertIn(str(me["id"]), [client["id"] for client in self.r.client_list()])
        self.assertEqual(self.r.command()["mset"]["step_count"], 2)

    def test_watch(self):
        def increment(pipe):
            n = int(pipe.get("n") or 0)
            pipe.multi()
            pipe.set("n", n + 1)

        in_parallel(lambda: self.r.transaction(increment, "n"))
        self.assertEqual(self.r.get("n"), "100")

    def test_error_in_transaction(self):
        replies = self.r.pipeline().set("a", "x").incr("a").append("a", "y").execute(raise_on_error=False)
        self.assertIsInstance(replies[1], redis.ResponseError)
        self.assertEqual((replies[0], replies[2]), (True, 2))

    def test_lock(self):
        def increment():
            with self.r.lock("lock", timeout=100, sleep=0.001) as lock:
                self.r.set("n", int(self.r.get("n") or 0) + 1)
                lock.extend(100)

        in_parallel(increment)
        self.assertEqual(self.r.get("n"), "100")
        lost = self.r.lock("lock")
        lost.acquire()
        self.r.set("lock", "another owner")
        self.assertRaises(redis.exceptions.LockNotOwnedError, lost.release)

    def test_script_and_function(self):
        total = self.r.register_script("return redis.call('INCRBY', KEYS[1], cjson.decode(ARGV[1]).by)")
        self.r.script_flush()
        self.assertEqual(total(["n"], ['{"by": 5}']), 5)
        library = "#!lua name=app\nredis.register_function('twice', function(keys) return 2 * redis.call('GET', keys[1]) end)"
        self.assertEqual(self.r.function_load(library, replace=True), "app")
        self.assertEqual(self.r.fcall("twice", 1, "n"), 10)

    def test_blocking_pop(self):
        self.assertIsNone(self.r.blpop("jobs", 0.01))
        with ThreadPoolExecutor(1) as pool:
            popped = pool.submit(self.r.blpop, ["urgent", "jobs"], 100)
            wait_until(lambda: self.r.info("clients")["blocked_clients"] == 1)
            self.r.rpush("jobs", "one")
            self.assertEqual(list(popped.result()), ["jobs", "one"])

    def test_stream(self):
        self.r.xgroup_create("log", "group", mkstream=True)
        ids = [self.r.xadd("log", {"n": n}) for n in range(3)]
        self.r.xreadgroup("group", "first", {"log": ">"}, count=2)
        self.assertEqual(self.r.xack("log", "group", ids[0]), 1)
        self.assertEqual(self.r.xautoclaim("log", "group", "second", 0)[1], [(ids[1], {"n": "1"})])
        (group,) = self.r.xinfo_groups("log")
        self.assertEqual((group["pending"], group["consumers"], group["lag"]), (1, 2, 1))

    def test_expiry_notification(self):
        self.r.config_set("notify-keyspace-events", "Ex")
        with self.r.pubsub() as events:
            events.psubscribe("__keyevent@0__:*")
            messages = events.listen()
            self.assertEqual(next(messages)["type"], "psubscribe")
            self.r.set("session", 1, px=10)
            message = next(messages)
        self.assertEqual((message["channel"], message["data"]), ("__keyevent@0__:expired", "session"))


class Resp3(Resp2):
    protocol = 3

    def test_client_side_cache(self):
        def server_reads():
            return self.r.info("commandstats")["cmdstat_get"]["calls"]

        self.r.set("price", 1)
        with connect(protocol=3, cache_config=CacheConfig()) as cached:
            self.assertEqual(cached.get("price"), "1")
            reads = server_reads()
            self.assertEqual(cached.get("price"), "1")
            self.assertEqual(server_reads(), reads)
            self.r.set("price", 2)
            wait_until(lambda: cached.get("price") == "2")


if unittest.main(exit=False, verbosity=2).result.wasSuccessful():
    print("passed")
