import assert from "node:assert/strict";
import { test } from "node:test";
import { BASE_ENV, folderWith } from "../../test/support/run.ts";
import { askProgram } from "./program.ts";

const HEADER = '{"magic":"M","version":1}';
const ask = (script, env = {}) =>
  askProgram(
    { command: ["sh", "run.sh"], folder: folderWith({ "run.sh": script }), env: { ...BASE_ENV, ...env }, magic: "M" },
    Buffer.from("[1]"),
    {},
  );

test("the header may have more fields and end in CRLF, and text after the reply is ignored", async () => {
  const reply = await ask(
    `printf '{"magic":"M",'; printf '"version":1,"x":2}\\r\\n{"a":\\n"}",'; printf '"got":%s} bye' "$(cat)"`,
  );
  assert.deepEqual(reply, { a: "}", got: [1] });
});

for (const [script, message] of [
  ["echo hello", /did not begin with the header/],
  [`echo '{"magic":"M","version":2}'`, /protocol version/],
  [`echo '${HEADER}'; echo null`, /did not reply/],
  [`echo '${HEADER}'; echo '{}'; exit 7`, /exit status 7/],
  ["kill -9 $$", /ended by SIGKILL/],
]) {
  test(`refuses: ${script}`, () => assert.rejects(ask(script), { code: "service", message }));
}

test("a missing program is named as such", () =>
  assert.rejects(
    askProgram({ command: ["./none"], folder: folderWith(), env: {}, magic: "M" }, Buffer.from(""), {}),
    /not found/,
  ));

test("standard error is shown on failure, without keys and tokens", async () => {
  const key = "q83vEjRWeJCrze8SNFZ4kKvN7xI0VniQq83vEjRWeJA=";
  const error = await ask('echo "vault is sealed $API_TOKEN $K /etc/vault/agent/config" >&2; exit 1', {
    API_TOKEN: "hunter22",
    K: key,
  }).catch((e) => e);
  assert.deepEqual(error.details, ["stderr: vault is sealed [hidden] [hidden] /etc/vault/agent/config"]);
});

test("a hanging program is ended after a minute", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const asking = ask("exec sleep 100");
  // The time limit begins once the program has started.
  await new Promise((resolve) => setImmediate(resolve));
  context.mock.timers.tick(60_000);
  await assert.rejects(asking, { code: "service", message: /timed out after 60 s/ });
});
