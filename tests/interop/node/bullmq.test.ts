// BullMQ, on queues whose names have no hash tag, so that each queue's keys lie on every shard.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { FlowProducer, type Processor, Queue, QueueEvents, Worker, type WorkerOptions } from "bullmq";

import { address as connection, connect, range, until } from "./support.js";

function closing<T extends { close(): Promise<void> }>(t: TestContext, resource: T): T {
  t.after(() => resource.close());
  return resource;
}

function openQueue(t: TestContext, name: string) {
  return closing(t, new Queue<number, number>(name, { connection }));
}

function work(t: TestContext, name: string, job: Processor<number, number>, options?: Partial<WorkerOptions>) {
  return closing(t, new Worker<number, number>(name, job, { connection, ...options }));
}

/** Starts a worker that notes each job's number. */
function record(t: TestContext, name: string, done: number[], options?: Partial<WorkerOptions>) {
  return work(t, name, (job) => Promise.resolve(done.push(job.data)), options);
}

function addJobs(queue: Queue<number, number>, count: number) {
  return queue.addBulk(range(count).map((data) => ({ name: "job", data })));
}

function completion(queue: Queue<number, number>, count: number) {
  return until(async () => (await queue.getCompletedCount()) === count);
}

test("racing workers do each job exactly once", async (t) => {
  const [queue, done] = [openQueue(t, "race"), new Array<number>()];
  range(4).forEach(() => record(t, "race", done, { concurrency: 5 }));
  await Promise.all(range(500).map((number) => queue.add("job", number)));
  await completion(queue, 500);
  assert.deepEqual(done.sort((one, other) => one - other), range(500));
  assert.equal(await queue.getJobCountByTypes("waiting", "active", "failed"), 0);
  assert.equal((await queue.getWorkers()).length, 4);
});

test("a delayed job waits for its time", async (t) => {
  const queue = openQueue(t, "delays");
  work(t, "delays", (job) => Promise.resolve(Date.now() - job.timestamp));
  const distant = await queue.add("job", 0, { delay: 3_600_000 });
  for (const delay of [300, 100, 200]) await queue.add("job", delay, { delay });
  await completion(queue, 3);
  for (const job of await queue.getCompleted()) assert(job.returnvalue >= job.data);
  assert.equal(await distant.getState(), "delayed");
  await distant.promote();
  await completion(queue, 4);
});

test("jobs run in order of priority", async (t) => {
  const [queue, done] = [openQueue(t, "priorities"), new Array<number>()];
  for (const priority of [4, 1, 5, 3, 2]) await queue.add("job", priority, { priority });
  record(t, "priorities", done);
  await completion(queue, 5);
  assert.deepEqual(done, [1, 2, 3, 4, 5]);
});

test("a job is retried until its attempts run out", async (t) => {
  const queue = openQueue(t, "retries");
  work(t, "retries", (job) =>
    job.attemptsMade < job.data ? Promise.reject(new Error("not yet")) : Promise.resolve(job.attemptsMade),
  );
  for (const failures of [2, 9]) await queue.add("job", failures, { attempts: 3, backoff: 20 });
  await completion(queue, 1);
  await until(async () => (await queue.getFailedCount()) === 1);
  const [[completed], [failed]] = [await queue.getCompleted(), await queue.getFailed()];
  assert.equal(completed.returnvalue, 2);
  assert.deepEqual([failed.data, failed.attemptsMade, failed.failedReason], [9, 3, "not yet"]);
});

test("a parent runs after its children in another queue", async (t) => {
  const totals = openQueue(t, "totals");
  work(t, "squares", (job) => Promise.resolve(job.data ** 2), { concurrency: 3 });
  work(t, "totals", async (job) => Object.values(await job.getChildrenValues<number>()).reduce((a, b) => a + b));
  const children = range(10).map((data) => ({ name: "square", queueName: "squares", data }));
  await closing(t, new FlowProducer({ connection })).add({ name: "total", queueName: "totals", children });
  await completion(totals, 1);
  assert.equal((await totals.getCompleted())[0].returnvalue, 285);
});

test("workers share a rate limit", async (t) => {
  const [queue, done] = [openQueue(t, "limited"), new Array<number>()];
  await addJobs(queue, 12);
  const start = Date.now();
  range(2).forEach(() => record(t, "limited", done, { limiter: { max: 3, duration: 200 } }));
  await completion(queue, 12);
  assert(Date.now() - start >= 3 * 200 - 10);
  assert.equal(done.length, 12);
});

test("events tell a job's life in order", async (t) => {
  const queue = openQueue(t, "events");
  const events = closing(t, new QueueEvents("events", { connection, lastEventId: "0" }));
  const seen: string[] = [];
  const life = ["added", "waiting", "active", "progress", "completed"] as const;
  for (const event of life) events.on(event, () => seen.push(event));
  work(t, "events", (job) => job.updateProgress(50).then(() => job.data + 1));
  const job = await queue.add("job", 41);
  assert.equal(await job.waitUntilFinished(events), 42);
  await until(() => seen.includes("completed"));
  assert.deepEqual(seen, life);
});

test("a paused queue holds its jobs, and an obliterated one leaves no key", async (t) => {
  const [queue, done] = [openQueue(t, "paused"), new Array<number>()];
  await queue.pause();
  const worker = record(t, "paused", done);
  await worker.waitUntilReady();
  await addJobs(queue, 20);
  assert.deepEqual([await queue.count(), done], [20, []]);
  await queue.resume();
  await completion(queue, 20);
  await worker.close();
  await queue.obliterate();
  assert.deepEqual(await connect(t).keys("bull:paused:*"), []);
});
