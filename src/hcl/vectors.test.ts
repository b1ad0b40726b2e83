import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { asRecorded } from "../../test/support/expressions.ts";
import { needs } from "../../test/support/platform.mjs";
import { nodeFiles } from "../config/files.ts";
import { hasCode } from "../core/errors.ts";
import { functions, leftOut } from "./functions/index.ts";
import { boolOf, calls, type Expression, evaluate, parseExpression, type Value } from "./index.ts";

/** Written by scripts/record-expressions.mjs. */
interface Vector {
  readonly expression: string;
  readonly type?: string;
  readonly value?: unknown;
  readonly fails?: true;
  readonly unsupported?: true;
}

const folder = fileURLToPath(new URL("../../test-vectors/expressions", import.meta.url));
const scope = { variables: new Map(), functions, files: nodeFiles(join(folder, "files"), { HOME: "/home/user" }) };
const topics = readdirSync(folder)
  .filter((name) => name.endsWith(".json"))
  .map((name) => ({ name, vectors: JSON.parse(readFileSync(join(folder, name), "utf8")) as Vector[] }));

/** The recorder ends the line too, which is what closes a heredoc. */
const parse = (text: string): Expression => parseExpression({ name: "vector", text: `${text}\n` });
const run = (text: string): Value => evaluate(parse(text), scope);

function parses(text: string): boolean {
  try {
    parse(text);
    return true;
  } catch (error) {
    if (hasCode(error, "config")) return false;
    throw error;
  }
}

/** `can` tells a failure from a refusal: it absorbs the first, and must never absorb the second. */
function check({ expression, type, value, fails, unsupported }: Vector): void {
  const attempted = `can(${expression}\n)`;
  if (unsupported) {
    const parsed = parse(attempted);
    assert.throws(
      () => evaluate(parsed, scope),
      (error) => hasCode(error, "config", "limit"),
    );
  } else if (fails) {
    assert.throws(
      () => run(expression),
      (error) => hasCode(error, "config"),
    );
    if (parses(expression)) assert.deepEqual(run(attempted), boolOf(false));
  } else {
    assert.deepEqual(asRecorded(run(expression)), { type, value });
  }
}

/** The answers were recorded on Linux, and OpenTofu gives others on Windows. */
const ON_PATHS = /\b(basename|dirname|abspath|pathexpand|fileexists)\(/;

for (const { name, vectors } of topics) {
  describe(name, () => {
    for (const vector of vectors) {
      const options = ON_PATHS.test(vector.expression) ? needs("posixPaths") : {};
      test(JSON.stringify(vector.expression), options, () => check(vector));
    }
  });
}

test("every function is called in a vector that OpenTofu answered", () => {
  const answered = topics.flatMap(({ vectors }) => vectors).filter((vector) => vector.type !== undefined);
  const called = new Set(answered.flatMap(({ expression }) => calls(parse(expression))));
  assert.deepEqual(
    Array.from(functions.keys()).filter((name) => !called.has(name) && !leftOut.has(name)),
    [],
  );
});

test("a function that is left out is refused by name, even inside try", () => {
  for (const [name, reason] of leftOut) {
    assert.throws(
      () => run(`try(${name}("a"), "other")`),
      (error) => hasCode(error, "config") && error.message.includes(name) && error.message.includes(reason),
    );
  }
});
