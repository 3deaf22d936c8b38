// Jobs on BullMQ, each scenario on a queue of its own.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { FlowProducer, Queue, QueueEvents, Worker } = require('bullmq');

const connection = { host: '127.0.0.1', port: Number(process.env.APP_PORT) };

// BullMQ only warns of an old redis_version or the wrong maxmemory_policy.
console.warn = assert.fail;

const scenarios = {
  async bulk({ queue, work, finished }) {
    const seen = [];
    for (let i = 0; i < 3; i++) {
      work(async (job) => {
        seen.push(job.data.n);
        return { square: job.data.n ** 2, text: job.data.text };
      }, { concurrency: 10 });
    }
    const numbers = [...Array(300).keys()];
    const text = 'naïve "quoted" \u{1F5FB}\n';
    const jobs = await queue.addBulk(numbers.map((n) => ({ name: 'square', data: { n, text }, opts: { jobId: `job-${n}` } })));
    assert.deepEqual(await finished(jobs), numbers.map((n) => ({ square: n * n, text })));
    assert.deepEqual(seen.sort((a, b) => a - b), numbers);
    assert.deepEqual(await queue.getJobCounts('completed', 'waiting', 'active'), { completed: 300, waiting: 0, active: 0 });
    assert.equal(await queue.getWorkersCount(), 3);
    assert.equal((await queue.clean(0, 100, 'completed')).length, 100);
    await queue.obliterate();
    assert.equal(await queue.getJob('job-299'), undefined);
  },

  async delayed({ queue, work, finished }) {
    const tomorrow = await queue.add('tomorrow', {}, { delay: 86_400_000 });
    work(async (job) => Date.now() - job.timestamp);
    const [waited] = await finished([await queue.add('soon', {}, { delay: 400 })]);
    assert.ok(waited >= 400, `ran after ${waited} ms`);
    assert.equal(await tomorrow.getState(), 'delayed');
    await tomorrow.promote();
    await finished([tomorrow]);
    assert.equal(await queue.getDelayedCount(), 0);
  },

  async prioritised({ queue, work, finished }) {
    const jobs = [];
    for (const [name, priority] of [['last', 2_000_000], ['third', 7], ['second', 1], ['fourth', 7], ['first', 0]]) {
      jobs.push(await queue.add(name, {}, { priority }));
    }
    const order = [];
    work(async (job) => order.push(job.name));
    await finished(jobs);
    assert.deepEqual(order, ['first', 'second', 'third', 'fourth', 'last']);
  },

  async retried({ queue, work, finished }) {
    work(async (job) => {
      if (job.attemptsMade < 2) throw new Error(`attempt ${job.attemptsMade + 1} failed`);
      return 'third time lucky';
    });
    const backoff = { type: 'exponential', delay: 50 };
    const lucky = await queue.add('lucky', {}, { attempts: 3, backoff });
    assert.deepEqual(await finished([lucky]), ['third time lucky']);
    assert.equal((await queue.getJob(lucky.id)).stacktrace.length, 2);

    const doomed = await queue.add('doomed', {}, { attempts: 2, backoff });
    await assert.rejects(finished([doomed]), /attempt 2 failed/);
    assert.deepEqual((await queue.getFailed()).map((job) => job.id), [doomed.id]);
    await doomed.retry();
    assert.deepEqual(await finished([doomed]), ['third time lucky']);
  },

  async flow({ queue, work, finished, open }) {
    const node = (value, ...children) => ({ name: 'sum', queueName: queue.name, data: { value }, children });
    const tree = await open(new FlowProducer({ connection })).add(node(1, node(20, node(300), node(4000)), node(50000)));
    assert.equal(await tree.job.getState(), 'waiting-children');
    work(async (job) => Object.values(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.value), { concurrency: 3 });
    assert.deepEqual(await finished([tree.job]), [54321]);
  },

  async stalled({ queue, work, finished, open }) {
    const job = await queue.add('orphan', {});
    const dead = open(new Worker(queue.name, null, { connection, lockDuration: 100 }));
    assert.equal((await dead.getNextJob('token')).id, job.id);
    const rescuer = work(async () => 'rescued', { stalledInterval: 100 });
    assert.equal((await once(rescuer, 'stalled'))[0], job.id);
    assert.deepEqual(await finished([job]), ['rescued']);
  },

  async repeated({ queue, work }) {
    await queue.upsertJobScheduler('tick', { every: 100, limit: 3 });
    const ids = new Set();
    await new Promise((resolve) => work(async (job) => ids.add(job.id).size === 3 && resolve()));
    assert.equal(await queue.getDelayedCount(), 0);
  },

  async deduplicatedAndPaused({ queue, work, finished }) {
    await queue.pause();
    work(async (job) => job.name);
    const job = await queue.add('kept', {}, { deduplication: { id: 'once' } });
    assert.equal((await queue.add('dropped', {}, { deduplication: { id: 'once' } })).id, job.id);
    assert.equal(await queue.count(), 1);
    await queue.resume();
    assert.deepEqual(await finished([job]), ['kept']);
  },
};

async function run(name, scenario) {
  const opened = [];
  const open = (part) => {
    opened.unshift(part.on('error', assert.ifError));
    return part;
  };
  const queue = open(new Queue(name, { connection })).setMaxListeners(0);
  const events = open(new QueueEvents(name, { connection, lastEventId: '0' })).setMaxListeners(0);
  await events.waitUntilReady();
  await scenario({
    queue,
    open,
    work: (processor, options) => open(new Worker(name, processor, { connection, ...options })),
    finished: (jobs) => Promise.all(jobs.map((job) => job.waitUntilFinished(events, 60_000))),
  });
  for (const part of opened) await part.close();
}

(async () => {
  for (const [name, scenario] of Object.entries(scenarios)) {
    console.log(name);
    await run(name, scenario);
  }
  console.log('passed');
})();
