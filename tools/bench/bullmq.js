// Adds jobs to a BullMQ queue while a worker completes them, and prints the seconds that this took.
const assert = require('node:assert/strict');
const { Queue, Worker } = require('bullmq');

const [port, jobs, concurrency, valueBytes] = process.argv.slice(1).map(Number);
const connection = { host: '127.0.0.1', port };
const payload = (n) => String(n).padEnd(valueBytes, '.');
const batch = 500;

(async () => {
  const seen = new Set();
  const queue = new Queue('bench', { connection, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker('bench', async ({ data }) => {
    assert.equal(data.text, payload(data.n));
    assert.ok(!seen.has(data.n), `job ${data.n} came twice`);
    seen.add(data.n);
  }, { connection, concurrency });
  queue.on('error', assert.ifError);
  worker.on('error', assert.ifError);
  await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

  let completed = 0;
  const done = new Promise((resolve, reject) => {
    worker.on('completed', () => ++completed === jobs && resolve());
    worker.on('failed', (_, error) => reject(error));
  });
  const start = performance.now();
  for (let first = 0; first < jobs; first += batch) {
    const length = Math.min(batch, jobs - first);
    await queue.addBulk(Array.from({ length }, (_, i) => ({ name: 'job', data: { n: first + i, text: payload(first + i) } })));
  }
  await done;
  console.log((performance.now() - start) / 1000);
  await Promise.all([worker.close(), queue.close()]);
})();
