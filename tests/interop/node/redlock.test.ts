// redlock: one lock over several resources, which lie on different shards.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import Redlock from "redlock";

import { connect, range } from "./support.js";

const TTL_MS = 600_000;

function locker(t: TestContext, options?: Redlock.Options): Redlock {
  // Its typings predate ioredis's overloads of `eval`.
  return new Redlock([connect(t) as unknown as Redlock.CompatibleRedisClient], options);
}

test("a lock takes all of its resources or none", async (t) => {
  const [client, redlock] = [connect(t), locker(t)];
  const lock = await redlock.lock(["a", "b", "c"], TTL_MS);
  await assert.rejects(redlock.lock(["c", "d"], TTL_MS), Redlock.LockError);
  assert.equal(await client.exists("d"), 0);
  await lock.extend(2 * TTL_MS);
  assert((await client.pttl("b")) > TTL_MS);
  await lock.unlock();
  assert.equal(await client.exists("a", "b", "c"), 0);
});

test("overlapping locks exclude each other", async (t) => {
  const client = connect(t);
  const [seats, rounds] = [5, 10];
  const dine = async (seat: number) => {
    const redlock = locker(t, { retryCount: -1, retryDelay: 5, retryJitter: 5 });
    const forks = [seat, (seat + 1) % seats];
    for (let round = 0; round < rounds; round++) {
      const lock = await redlock.lock(forks.map((fork) => `fork:${fork}`), TTL_MS);
      for (const fork of forks) await client.set(`uses:${fork}`, Number(await client.get(`uses:${fork}`)) + 1);
      await lock.unlock();
    }
  };
  await Promise.all(range(seats).map(dine));
  const uses = await client.mget(range(seats).map((fork) => `uses:${fork}`));
  assert.deepEqual(uses.map(Number), Array(seats).fill(2 * rounds));
});
