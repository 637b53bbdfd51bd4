// The address of the daemon under test, and what several suites need.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Redis } from "ioredis";

assert(process.env.MOONSHARD_PORT, "start these tests with tests/interop/run");
export const address = { host: "127.0.0.1", port: Number(process.env.MOONSHARD_PORT) };
export const url = `redis://${address.host}:${address.port}`;

export function connect(t: TestContext): Redis {
  const client = new Redis(url);
  t.after(() => client.disconnect());
  return client;
}

export function range(length: number): number[] {
  return [...Array(length).keys()];
}

/** Polls. The test runner's timeout ends a wait that fails. */
export async function until(condition: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await condition())) await sleep(5);
}
