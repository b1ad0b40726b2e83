import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { unzipSync, zipSync } from "fflate";
import { tool } from "../../scripts/tools.mjs";
import { startMoto } from "../support/moto.ts";
import { assertMasked, assertSameJson, resourcesIn, secretsIn } from "../support/plan-json.ts";
import { storedSchemas } from "../support/plans.ts";
import { AWS, planEverything, requiring, SHORT_SECRET, securityGroup, withProviders } from "../support/providers.ts";
import { assertRefused, folderWith, ok, ROOT, run, tofucrypt, writeFiles } from "../support/run.ts";

async function verdicts(json) {
  const args = ["test", "--policy", join(ROOT, "docs/examples/policy"), "--output", "json", "-"];
  const { status, out } = await run(tool("conftest"), args, { input: json });
  return [
    status,
    JSON.parse(out)
      .flatMap(({ failures = [] }) => failures.map(({ msg }) => msg))
      .sort(),
  ];
}

for (const program of ["tofu-1.11.5", "tofu-1.9.1", "terraform"]) {
  test(`a plan and a state of ${program}, with the real providers`, async (t) => {
    const moto = await startMoto();
    t.after(moto.close);
    const { cwd, theirs } = await planEverything(program, moto, async (folder, edit) => {
      const state = JSON.parse((await ok(tofucrypt(["decrypt", "."], { cwd: folder }))).out);
      edit(state);
      const input = JSON.stringify({ ...state, serial: state.serial + 1 });
      if (program === "terraform") writeFiles(folder, { "terraform.tfstate": input });
      else await ok(tofucrypt(["push", "-"], { cwd: folder, input }));
    });
    const ours = (...args) => ok(tofucrypt(args, { cwd }));
    const [real, realState] = [await theirs("show", "-json", "tfplan"), await theirs("show", "-json")];
    const open = await ours("show", "tfplan", "--format", "plan-json", "--show-sensitive");

    await t.test("the JSON of the plan and of the state is the same, on the built-in schemas", async () => {
      assert.equal(open.err, "");
      assertSameJson(open.out, real);
      assertSameJson((await ours("show", ".", "--format", "plan-json", "--show-sensitive")).out, realState);
    });

    await t.test("conftest gives the same verdicts, on the masked JSON too", async () => {
      const expected = await verdicts(real);
      assert.match(expected.join(), /^1,aws_security_group\.web opens port 22.*random_password\.deleted/);
      assert.deepEqual(await verdicts(open.out), expected);
      assert.deepEqual(
        await verdicts((await ours("show", "tfplan", "-json", "--accept", "masked-json")).out),
        expected,
      );
    });

    const secrets = [...secretsIn(real), "canary", SHORT_SECRET];

    await t.test("no secret is in any masked output", async () => {
      assert.ok(secrets.length > 100);
      for (const command of [
        ["show", "tfplan"],
        ["show", "."],
        ["diff", "/dev/null", "."],
      ]) {
        for (const format of ["text", "markdown", "json", ...(command[0] === "show" ? ["plan-json"] : [])]) {
          const { out, err } = await ours(
            ...command,
            "--values",
            "--format",
            format,
            ...(format === "plan-json" ? ["--accept", "masked-json"] : []),
          );
          assertMasked(out + err, secrets);
        }
      }
    });

    await t.test("show tells what changes and why, with no value", async () => {
      const { out } = await ours("show", "tfplan");
      for (const said of [
        /workspace: default/,
        /aws_security_group\.web\n +changes: ingress\[\d\]\.cidr_blocks\[0\]/,
        /tls_private_key\.ca\n +replacement forced by: algorithm/,
        /terraform_data\.swapped \(create before destroy\)/,
        /terraform_data\.tainted\n +reason: it is tainted/,
        /Failed checks:\n +- fail +check\.ratio\n\n/,
        /Changed outside OpenTofu:.*- delete +local_file\.drifting/s,
      ])
        assert.match(out, said);
      assert.doesNotMatch(out, /0\.0\.0\.0|ECDSA|targeted/);
      assert.match(
        (await ours("show", "tfplan", "--values")).out,
        /cidr_blocks\[0\] = "10\.0\.0\.0\/8" -> "0\.0\.0\.0\/0"/,
      );
    });

    await t.test("output prints what the real program prints", async () => {
      for (const args of [
        [],
        ["-json"],
        ["mixed"],
        ["-json", "mixed"],
        ["public"],
        ["admin"],
        ["-raw", "gone"],
        ["-raw", "admin"],
      ]) {
        const [mine, expected] = [(await ours("output", ...args)).out, await theirs("output", ...args)];
        // Go escapes <, > and & in JSON.
        assert.equal(
          mine,
          args[0] === "-json" ? expected.replace(/\\u00(3c|3e|26)/g, (found) => JSON.parse(`"${found}"`)) : expected,
        );
      }
    });

    // Under another registry's name the built-in schemas do not apply. The names have one length, as protobuf needs.
    const foreign = (bytes) =>
      Buffer.from(
        Buffer.from(bytes)
          .toString("latin1")
          .replaceAll("/hashicorp/", "/elsewhere/")
          .replace(/"hashicorp\//g, '"elsewhere/'),
        "latin1",
      );
    const plain =
      program === "terraform" ? readFileSync(join(cwd, "tfplan")) : (await ours("decrypt", "tfplan")).stdout;
    const entries = Object.fromEntries(Object.entries(unzipSync(plain)).map(([name, bytes]) => [name, foreign(bytes)]));
    const printed = foreign(Buffer.from(await theirs("providers", "schema", "-json")));
    writeFiles(cwd, { foreign: zipSync(entries), "schemas.json": printed });

    await t.test("with no schemas the JSON stops, and still no secret is shown", async () => {
      assertRefused(
        await tofucrypt(["show", "foreign", "-json", "--show-sensitive"], { cwd }),
        1,
        /threshold: it may be a number/,
      );
      const { out } = await ours("show", "foreign", "-json", "--accept", "uncertain-json", "--accept", "masked-json");
      assertMasked(out, secrets);
      assert.match((await ours("show", "foreign", "--values")).out, /"10\.0\.0\.0\/8" -> "0\.0\.0\.0\/0"/);
    });

    // No release that stores schemas is on conda-forge, so that entry is made from the providers' real schemas.
    await t.test("with --schemas, or with schemas in the plan, the JSON is the same", async () => {
      const parsed = JSON.parse(real);
      const used = new Set(
        [...parsed.resource_changes, ...resourcesIn(parsed.prior_state.values.root_module)].map(({ type }) => type),
      );
      const schemas = JSON.parse(printed).provider_schemas;
      for (const all of Object.values(schemas).flatMap((each) => [each.resource_schemas, each.data_source_schemas]))
        for (const type of Object.keys(all ?? {})) if (!used.has(type)) delete all[type];
      writeFiles(cwd, { "with-schemas": zipSync({ ...entries, tfschemas: storedSchemas(schemas) }) });
      for (const input of [["foreign", "--schemas", "schemas.json"], ["with-schemas"]]) {
        const { out } = await ours("show", ...input, "-json", "--show-sensitive");
        assertSameJson(out, foreign(Buffer.from(real)).toString());
        assertMasked((await ours("show", ...input, "-json", "--accept", "masked-json")).out, secrets);
      }
    });
  });
}

const moto = await startMoto();
after(moto.close);

test("a harmless plan passes the policy, and a targeted one says so", async () => {
  const main = requiring("aws") + AWS + securityGroup("10.0.0.0/8");
  const { cwd, theirs } = await withProviders("tofu-1.11.5", moto, { "main.tf": main });
  await theirs("plan", "-out=tfplan", "-target=aws_security_group.web");
  const elsewhere = folderWith({
    tfplan: readFileSync(join(cwd, "tfplan")),
    "key.tf": readFileSync(join(cwd, "key.tf")),
  });
  const ours = async (...args) => (await ok(tofucrypt(["show", "tfplan", ...args], { cwd: elsewhere }))).out;
  assert.deepEqual(await verdicts(await ours("--format", "plan-json", "--strict")), [0, []]);
  assert.match(await ours(), /^targeted: /m);
});
