// Adds jobs one by one while a worker completes them. The benchmark scenario `bullmq` runs it.

import { Queue, Worker } from "bullmq";

import { address as connection, range, until } from "./support.js";

const [producers, jobsEach] = [10, Number(process.argv[2]) / 10];
const queue = new Queue("load", { connection });
const worker = new Worker("load", () => Promise.resolve(), { connection, concurrency: 10 });
let completed = 0;
worker.on("completed", () => (completed += 1));

await Promise.all(
  range(producers).map(async () => {
    for (const number of range(jobsEach)) await queue.add("job", { number }, { removeOnComplete: true });
  }),
);
await until(() => completed === producers * jobsEach);
await Promise.all([worker.close(), queue.close()]);
