"""Tasks on a Celery worker, with the server as both broker and result store."""

import os
import subprocess
import sys
import time

from celery import Celery, chord

url = f"redis://127.0.0.1:{os.environ['APP_PORT']}"
app = Celery("jobs", broker=f"{url}/0", backend=f"{url}/1")
app.conf.task_acks_late = True


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="now")
def now():
    return time.time()


@app.task(name="flaky", bind=True)
def flaky(self, max_retries):
    if self.request.retries < 2:
        raise self.retry(exc=ValueError("not yet"), countdown=0.05, max_retries=max_retries)
    return self.request.retries


def expect(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def check(early):
    expect(early.get(timeout=60), 3)
    expect((add.s(1, 2) | add.s(10) | add.s(100))().get(timeout=60), 113)
    expect(chord(add.s(n, n) for n in range(50))(total.s()).get(timeout=60), 2450)

    expect(flaky.delay(5).get(timeout=60), 2)
    failed = flaky.delay(1)
    expect(repr(failed.get(timeout=60, propagate=False)), "ValueError('not yet')")
    expect(failed.state, "FAILURE")

    sent = time.time()
    assert now.apply_async(countdown=0.3).get(timeout=60) >= sent + 0.3

    # Remote control goes out by pub/sub, and its replies come back on a list.
    expect(app.control.ping(timeout=60, limit=1), [{"worker@test": {"ok": "pong"}}])


if __name__ == "__main__":
    queued_before_the_worker = add.delay(1, 2)
    arguments = "-m celery -A celery_jobs --quiet worker --pool threads --concurrency 4 --hostname worker@test"
    with subprocess.Popen([sys.executable, *arguments.split()]) as worker:
        try:
            check(queued_before_the_worker)
        finally:
            worker.terminate()
    expect(worker.returncode, 0)
    with app.connection() as broker:
        expect(broker.default_channel.client.exists("celery", "unacked"), 0)
    print("passed")
