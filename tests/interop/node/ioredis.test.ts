// ioredis: defined commands, pipelines, transactions, scanning, blocking, pub/sub and reconnection.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import type { Result } from "ioredis";

import { connect, range, until } from "./support.js";

declare module "ioredis" {
  interface RedisCommander<Context> {
    transfer(from: string, to: string, amount: number): Result<number, Context>;
  }
}

const transfer = {
  numberOfKeys: 2,
  lua: "redis.call('DECRBY', KEYS[1], ARGV[1]) return redis.call('INCRBY', KEYS[2], ARGV[1])",
};

test("a defined command runs alone, in a transaction and after a flush", async (t) => {
  const client = connect(t);
  client.defineCommand("transfer", transfer);
  assert.equal(await client.transfer("ada", "bo", 5), 5);
  assert.deepEqual(await client.multi().transfer("bo", "cy", 2).get("bo").exec(), [[null, 2], [null, "3"]]);
  await client.script("FLUSH");
  assert.equal(await client.transfer("cy", "ada", 1), -4);
});

test("a pipeline's keys all come back from a scan", async (t) => {
  const client = connect(t);
  const keys = range(2000).map((number) => `scan:${number}`);
  await client.pipeline(keys.map((key) => ["set", key, "1"])).exec();
  const pages = (await client.scanStream({ match: "scan:*" }).toArray()) as string[][];
  assert.deepEqual(new Set(pages.flat()), new Set(keys));
});

test("a broken watch gives null", async (t) => {
  const [client, rival] = [connect(t), connect(t)];
  await client.watch("seat", "row");
  await rival.set("row", "taken");
  assert.equal(await client.multi().set("seat", "mine").exec(), null);
  assert.equal(await client.exists("seat"), 0);
});

test("a script wakes a blocked client", async (t) => {
  const [client, waiter] = [connect(t), connect(t)];
  const popped = waiter.blpop("high", "low", 0);
  await until(async () => (await client.info("clients")).includes("blocked_clients:1"));
  await client.eval("redis.call('RPUSH', 'low', 'job')", 0);
  assert.deepEqual(await popped, ["low", "job"]);
});

test("a subscriber that is killed subscribes again", async (t) => {
  const [client, subscriber] = [connect(t), connect(t)];
  await subscriber.subscribe("news");
  const message = once(subscriber, "message");
  const reconnected = once(subscriber, "ready");
  assert.equal(await client.client("KILL", "TYPE", "PUBSUB"), 1);
  await reconnected;
  await until(async () => (await client.publish("news", "back")) === 1);
  assert.deepEqual(await message, ["news", "back"]);
});
