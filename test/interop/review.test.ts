import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { unzipSync, zipSync } from "fflate";
import { tool } from "../../scripts/tools.mjs";
import { startMoto } from "../support/moto.ts";
import { storedSchemas } from "../support/plans.ts";
import { AWS, planEverything, requiring, SHORT_SECRET, securityGroup, withProviders } from "../support/providers.ts";
import { folderWith, ok, ROOT, run, tofucrypt, writeFiles } from "../support/run.ts";

const ALARM = "aws_cloudwatch_metric_alarm.errors";

/** Less the differences that docs/ci.md lists for every plan. */
function comparable(json) {
  const { configuration, relevant_attributes, ...rest } = JSON.parse(json, (key, value) =>
    /^(before_sensitive|after_sensitive|sensitive_values)$/.test(key) && typeof value === "object" ? undefined : value,
  );
  for (const resource of resourcesIn(rest.planned_values?.root_module)) {
    delete resource.schema_version;
    delete resource.identity_schema_version;
  }
  return rest;
}

const resourcesIn = (module) =>
  module ? [...(module.resources ?? []), ...(module.child_modules ?? []).flatMap(resourcesIn)] : [];

/** Every string that the real program, which has the schemas, calls sensitive. */
function secretsIn(value, flags) {
  if (typeof value === "string") return flags === true && value.length > 0 ? [value] : [];
  return value && flags
    ? Object.entries(value).flatMap(([key, part]) => secretsIn(part, flags === true || flags[key]))
    : [];
}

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

    await t.test("the JSON is the same, but for the one number that is named as uncertain", async () => {
      assert.deepEqual(open.err.match(/\S+: \S+ is written as a string/g), [
        `${ALARM}: threshold is written as a string`,
      ]);
      assert.deepEqual(comparable(open.out.replaceAll('"threshold":"0.1"', '"threshold":0.1')), comparable(real));
      assert.match(open.out, /"huge":123456789012345678901234567890[,}]/);
      const { checks, ...state } = comparable(realState);
      assert.deepEqual(comparable((await ours("show", ".", "--format", "plan-json", "--show-sensitive")).out), state);
    });

    await t.test("conftest gives the same verdicts, on the masked JSON too", async () => {
      const expected = await verdicts(real);
      assert.match(expected.join(), /^1,aws_security_group\.web opens port 22.*random_password\.deleted/);
      assert.deepEqual(await verdicts(open.out), expected);
      assert.deepEqual(await verdicts((await ours("show", "tfplan", "--format", "plan-json")).out), expected);
    });

    const parsed = JSON.parse(real);
    const secrets = [
      ...parsed.resource_changes.flatMap(({ change }) => [
        ...secretsIn(change.before, change.before_sensitive),
        ...secretsIn(change.after, change.after_sensitive),
      ]),
      ...resourcesIn(parsed.prior_state.values.root_module).flatMap((each) =>
        secretsIn(each.values, each.sensitive_values),
      ),
    ];
    const assertMasked = (text) => {
      const forms = (secret) => [
        secret,
        JSON.stringify(secret).slice(1, -1),
        ...secret.split("\n").filter((line) => line.length > 40),
      ];
      for (const secret of [...secrets, "canary", SHORT_SECRET].flatMap(forms))
        assert.ok(!text.includes(secret), secret);
    };

    await t.test("no secret is in any masked output", async () => {
      assert.ok(secrets.length > 100);
      for (const command of [
        ["show", "tfplan"],
        ["show", "."],
        ["diff", "/dev/null", "."],
      ]) {
        for (const format of ["text", "markdown", "json", ...(command[0] === "show" ? ["plan-json"] : [])]) {
          const { out, err } = await ours(...command, "--values", "--format", format);
          assertMasked(out + err);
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

    // No release that stores schemas is on conda-forge, so the entry is made from the providers' real schemas.
    await t.test("with schemas in the plan, nothing is uncertain and only sensitive values are masked", async () => {
      const used = new Set(
        [...parsed.resource_changes, ...resourcesIn(parsed.prior_state.values.root_module)].map(({ type }) => type),
      );
      const schemas = JSON.parse(await theirs("providers", "schema", "-json")).provider_schemas;
      for (const all of Object.values(schemas).flatMap((each) => [each.resource_schemas, each.data_source_schemas]))
        for (const type of Object.keys(all ?? {})) if (!used.has(type)) delete all[type];
      const plain =
        program === "terraform" ? readFileSync(join(cwd, "tfplan")) : (await ours("decrypt", "tfplan")).stdout;
      writeFiles(cwd, { "with-schemas": zipSync({ ...unzipSync(plain), tfschemas: storedSchemas(schemas) }) });
      const exact = await ours("show", "with-schemas", "--format", "plan-json", "--strict", "--show-sensitive");
      assert.deepEqual(comparable(exact.out), comparable(real));
      const { out, err } = await ours("show", "with-schemas", "--format", "plan-json");
      assertMasked(out);
      assert.doesNotMatch(err, /unmarked values|schema_version/);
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
