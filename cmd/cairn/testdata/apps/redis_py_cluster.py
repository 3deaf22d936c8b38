"""Writes through redis-py's cluster client until it is killed, and prints each write that WAIT confirms."""

import itertools
import os
import time

import redis
from redis.cluster import RedisCluster


class WatchedConnection(redis.Connection):
    """WAIT counts only on the connection that wrote, wherever the client was redirected."""

    wrote = None

    def disconnect(self, *args, **options):
        if WatchedConnection.wrote is self:
            WatchedConnection.wrote = None
        super().disconnect(*args, **options)

    def send_command(self, *args, **options):
        super().send_command(*args, **options)
        if args[0] in ("SET", "RPUSH"):
            WatchedConnection.wrote = self


def confirmed():
    connection = WatchedConnection.wrote
    if connection is None:
        return False
    connection.send_command("WAIT", 1, 200)
    return connection.read_response() == 1


tags = os.environ["APP_TAGS"].split()
client = RedisCluster.from_url("redis://" + os.environ["APP_ADDR"], connection_class=WatchedConnection, socket_timeout=2)

for i in itertools.count():
    tag, value = tags[i % len(tags)], str(i)
    write = ("RPUSH", tag + "log", value) if i // len(tags) % 2 else ("SET", tag + value, "1")
    try:
        client.execute_command(*write)
        if confirmed():
            os.write(1, (" ".join(write) + "\n").encode())
    except (redis.RedisError, redis.exceptions.RedisClusterException):
        time.sleep(0.05)
