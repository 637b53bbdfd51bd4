// rate-limiter-flexible: exact quotas from racing clients, penalties, blocks and expiry.

import assert from "node:assert/strict";
import { test } from "node:test";

import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";

import { connect, range, until } from "./support.js";

async function admits(limiter: RateLimiterRedis, key: string): Promise<boolean> {
  try {
    await limiter.consume(key);
    return true;
  } catch (refusal) {
    if (refusal instanceof RateLimiterRes) return false;
    throw refusal;
  }
}

test("racing clients share one quota", async (t) => {
  const limiters = range(4).map(() => new RateLimiterRedis({ storeClient: connect(t), points: 30, duration: 1000 }));
  const outcomes = await Promise.all(range(200).map((number) => admits(limiters[number % 4], "shared")));
  assert.equal(outcomes.filter(Boolean).length, 30);
});

test("penalties, rewards and blocks change what is left", async (t) => {
  const limiter = new RateLimiterRedis({ storeClient: connect(t), points: 10, duration: 1000 });
  assert.equal((await limiter.penalty("ada", 7)).remainingPoints, 3);
  assert.equal((await limiter.reward("ada", 2)).remainingPoints, 5);
  await limiter.block("ada", 1000);
  assert.equal(await admits(limiter, "ada"), false);
  await limiter.delete("ada");
  assert.equal(await admits(limiter, "ada"), true);
});

test("a quota comes back after its window", async (t) => {
  const limiter = new RateLimiterRedis({ storeClient: connect(t), points: 1, duration: 1 });
  const start = Date.now();
  assert.equal(await admits(limiter, "bo"), true);
  await until(() => admits(limiter, "bo"));
  assert(Date.now() - start >= 990);
});
