import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { SERVICE_TIMEOUT_MS } from "../../src/core/limits.ts";
import { check } from "../../src/engine/check.ts";
import { hurryRetries, mockClock } from "./clock.ts";
import { file, runIn } from "./engine.ts";
import { assertFails, folderWith } from "./run.ts";
import { state, target, terraform } from "./samples.ts";

/**
 * The contract that every key provider keeps. `start()` resolves to a fixture:
 *
 * - `block`, `otherKey`: the provider's arguments as HCL, for two different keys.
 * - `invalid`: pairs of arguments that must be refused and a pattern for the message.
 * - `env`, `files`, `close()`: optional surroundings. `secrets`: strings that no error may hold.
 * - `service`, for a key service: its stand-in. It counts `calls.create` and `calls.recover` (every request to wrap
 *   or unwrap, failed ones too) and obeys `fault`: "denied", "decrypt-denied", "create-denied", "disabled",
 *   "deleted", "throttled", "outage" or "hang". It fails `faultCount` requests in that way. With it come `keyName`,
 *   `permissions.create` and `permissions.recover`, which errors must name, and `noCredentials` and `unreachable`,
 *   each `{ block?, env? }` to use instead.
 */
export function keyProviderSuite(type, start, { service: isService = false } = {}) {
  describe(`key provider ${type}`, () => {
    let fixture;
    let sealed;
    const opened = [];

    function engine({ block = fixture.block, env = fixture.env, ...options } = {}) {
      const blocks = `key_provider "${type}" "k" {\n${block}\n}\nmethod "aes_gcm" "m" { keys = key_provider.${type}.k }\n`;
      const folder = folderWith({ ...fixture.files, "main.tf": terraform(blocks + target("state", ["m"])) });
      opened.push(runIn(folder, { env, ...options }));
      return opened.at(-1).engine();
    }
    const encrypt = async (options) => Buffer.from(await (await engine(options)).encrypt(file(state()))).toString();
    const decrypt = async (envelope, options, call) =>
      Buffer.from((await (await engine(options)).open(file(envelope), call)).plaintext.bytes).toString();
    const withMeta = (meta) => JSON.stringify({ ...JSON.parse(sealed), meta });
    const name = `key_provider.${type}.k`;

    const refused = (running, code, ...patterns) => assertFails(running, code, patterns, fixture.secrets);

    before(async () => {
      fixture = await start();
      sealed = await encrypt();
    });
    afterEach(() => Promise.all(opened.splice(0).map((keys) => keys.close())));
    after(() => fixture.close?.());

    test("another run recovers the key", async () => assert.equal(await decrypt(sealed), state()));

    test("every file gets a key of its own, which its metadata does not hold", async () => {
      const [a, b] = [await (await engine()).sealer("state"), await (await engine()).sealer("state")];
      assert.notDeepEqual(a.key.reveal(), b.key.reveal());
      const stored = Buffer.from(file(await a.seal(file(state()))).meta.get(name));
      assert.ok(!stored.includes(Buffer.from(a.key.reveal()).toString("base64")));
    });

    test("another key is a wrong key", () => refused(decrypt(sealed, { block: fixture.otherKey }), "wrong-key"));
    test("a file without its metadata is not its file", () =>
      refused(decrypt(withMeta({})), "wrong-key", /no metadata/));
    test("empty metadata gives no key", () => refused(decrypt(withMeta({ [name]: btoa("{}") })), "wrong-key"));
    test("damaged metadata is named", () =>
      refused(decrypt(withMeta({ [name]: btoa("{") })), "malformed", /damaged metadata/));

    test("invalid and unknown arguments are refused by name", async () => {
      for (const [block, pattern] of [...fixture.invalid, [`${fixture.block}\nsurprise = 1`, /surprise/]]) {
        await refused(
          engine({ block }).then((made) => check(made, {})),
          "config",
          pattern,
          /main\.tf:\d+:\d+/,
        );
      }
    });

    test("an aborted call stops with its reason", async () => {
      const reason = new Error("stop");
      await assert.rejects(decrypt(sealed, {}, { signal: AbortSignal.abort(reason) }), reason);
    });

    if (!isService) return;
    const fail = (fault, faultCount = Number.POSITIVE_INFINITY) =>
      Object.assign(fixture.service, { fault, faultCount, onHang: undefined });
    beforeEach(() => Object.assign(fail(undefined), { calls: { create: 0, recover: 0 } }));

    test("checking contacts nothing; reading is one call, which a decrypt-only role may make", async () => {
      fail("create-denied");
      await check(await engine(), {});
      assert.equal(await decrypt(sealed), state());
      assert.deepEqual(fixture.service.calls, { create: 0, recover: 1 });
    });

    test("writing is one call to make the key and one to prove it", async () => {
      await encrypt();
      assert.deepEqual(fixture.service.calls, { create: 1, recover: 1 });
    });

    test("a role that cannot decrypt is caught before anything is written", () => {
      fail("decrypt-denied");
      return refused(encrypt(), "service", /nothing was written/, fixture.permissions.recover);
    });

    test("denied access names the key and the permission", async () => {
      fail("denied");
      await refused(decrypt(sealed), "service", /denied/, fixture.keyName, fixture.permissions.recover);
      await refused(encrypt(), "service", /denied/, fixture.keyName, fixture.permissions.create);
    });

    for (const fault of ["disabled", "deleted"]) {
      test(`a ${fault} key is named`, () => fail(fault) && refused(decrypt(sealed), "service", fault, fixture.keyName));
    }

    for (const [fault, pattern] of [
      ["throttled", /throttl/],
      ["outage", /unavailable/],
    ]) {
      test(`${fault}: retried, then named, and never called a wrong key`, async (t) => {
        fail(fault, 2);
        assert.equal(await decrypt(sealed), state());
        assert.equal(fixture.service.calls.recover, 3);
        fail(fault);
        hurryRetries(t);
        await refused(decrypt(sealed), "service", pattern);
      });
    }

    test("a hanging service times out", (t) => {
      const pass = mockClock(t);
      fail("hang").onHang = () => pass(SERVICE_TIMEOUT_MS);
      return refused(decrypt(sealed), "service", /timed out/);
    });
    test("an unreachable service is named", () =>
      refused(decrypt(sealed, fixture.unreachable), "service", /unreachable/));
    test("missing credentials are named", () =>
      refused(decrypt(sealed, fixture.noCredentials), "service", /no credentials/));
  });
}

/** For a stand-in: counts a request of this `kind`, "create" or "recover", and gives the fault to answer it with. */
export function nextFault(service, kind) {
  service.calls[kind]++;
  const { fault } = service;
  if (!fault || fault === (kind === "create" ? "decrypt-denied" : "create-denied") || service.faultCount-- <= 0)
    return undefined;
  if (fault === "hang") service.onHang?.();
  return fault.endsWith("denied") ? "denied" : fault;
}
