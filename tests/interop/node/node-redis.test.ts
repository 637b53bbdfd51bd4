// node-redis: typed replies, scripts, functions, transactions, streams and pub/sub.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { createClient, WatchError } from "redis";

import { range, until, url } from "./support.js";

async function connect(t: TestContext) {
  const client = await createClient({ url }).connect();
  t.after(() => client.destroy());
  return client;
}

test("commands of one tick are answered in order", async (t) => {
  const client = await connect(t);
  const counts = await Promise.all(range(1000).map((number) => client.incr(`count:${number % 10}`)));
  assert.deepEqual(counts, range(1000).map((number) => Math.floor(number / 10) + 1));
});

test("replies take their types", async (t) => {
  const client = await connect(t);
  await client.hSet("user", { name: "ada", age: 36 });
  await client.zAdd("ranks", { value: "ada", score: 1.5 });
  assert.deepEqual({ ...(await client.hGetAll("user")) }, { name: "ada", age: "36" });
  assert.deepEqual(await client.zRangeWithScores("ranks", 0, -1), [{ value: "ada", score: 1.5 }]);
  assert.deepEqual(await client.hExpire("user", ["age", "absent"], 1000), [1, -2]);
});

test("scripts and functions reach any key", async (t) => {
  const client = await connect(t);
  const sha = await client.scriptLoad("return redis.call('MSET', KEYS[1], ARGV[1], 'undeclared', ARGV[1])");
  assert.equal(await client.evalSha(sha, { keys: ["declared"], arguments: ["7"] }), "OK");
  await client.functionLoad(`#!lua name=sums
    redis.register_function('sum', function(keys) return redis.call('GET', keys[1]) + redis.call('GET', keys[2]) end)`);
  assert.equal(await client.fCall("sum", { keys: ["declared", "undeclared"] }), 14);
});

test("a transaction commits unless its watch is broken", async (t) => {
  const [client, rival] = [await connect(t), await connect(t)];
  assert.deepEqual(await client.multi().set("left", "1").incr("right").exec(), ["OK", 1]);
  await client.watch(["left", "right"]);
  await rival.incr("right");
  await assert.rejects(client.multi().del("left").exec(), WatchError);
  assert.equal(await client.get("left"), "1");
});

test("a consumer group tracks what is pending", async (t) => {
  const client = await connect(t);
  await client.xGroupCreate("orders", "packers", "$", { MKSTREAM: true });
  const id = await client.xAdd("orders", "*", { item: "tea" });
  await client.xReadGroup("packers", "ada", { key: "orders", id: ">" }, { BLOCK: 0 });
  assert.equal((await client.xPending("orders", "packers")).firstId, id);
  assert.equal(await client.xAck("orders", "packers", id), 1);
});

test("a subscriber gets messages in order", async (t) => {
  const [client, subscriber] = [await connect(t), await connect(t)];
  const received: number[] = [];
  await subscriber.pSubscribe("tick:*", (message) => received.push(Number(message)));
  await Promise.all(range(200).map((number) => client.publish(`tick:${number}`, String(number))));
  await until(() => received.length === 200);
  assert.deepEqual(received, range(200));
});
