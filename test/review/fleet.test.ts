import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { zipSync } from "fflate";
import { showPlans } from "tofucrypt";
import { sealWith } from "../support/engine.ts";
import { change, plan } from "../support/plans.ts";
import { assertFails, assertRefused, folderWith, jsonLines, ok, tofucrypt, writeFiles } from "../support/run.ts";
import { keyed, state, terraform } from "../support/samples.ts";

const sealed = (key, content) => sealWith({ "main.tf": keyed(key) }, content);
const CREATE = plan({ changes: [change("a.new", "create", [{ size: 1 }])] });
const DESTROY = plan({
  changes: [change("a.gone", "delete", [{ size: 1 }]), change("a.again", "replace", [{ size: 1 }, { size: 2 }])],
});

/** Three root modules, each with its own key. Two have the same name. */
async function fleet(...paths) {
  const contents = [CREATE, DESTROY, plan()];
  return folderWith({
    ...{ "live/dev/db/main.tf": keyed(1), "live/prod/db/main.tf": keyed(2), "live/net/main.tf": keyed(3) },
    ...Object.fromEntries(await Promise.all(paths.map(async (path, i) => [path, await sealed(i + 1, contents[i])]))),
  });
}
/** As `fleet`, in a checkout that tracks the modules. */
async function checkout(...paths) {
  const cwd = await fleet(...paths);
  execFileSync("git", ["init", "-q"], { cwd });
  execFileSync("git", ["add", "*/main.tf"], { cwd });
  return cwd;
}
const env = { PATH: process.env.PATH };
const IN_PLACE = ["live/dev/db/tfplan", "live/prod/db/plan.out", "live/net/out/net.tfplan"];
const COLLECTED = ["plans/dev/db/tfplan", "plans/live/prod/db/tfplan.tfplan", "plans/net.tfplan"];

for (const [what, paths, operands] of [
  ["in their modules", IN_PLACE, ["live"]],
  ["named one by one, and one twice", IN_PLACE, [...IN_PLACE.toReversed(), IN_PLACE[0]]],
  [
    "in artifacts, whose names have no slash",
    ["in/plan-dev-db/plan.out", "in/run17_DB_prod/tfplan", "in/plan-net.bin"],
    ["in"],
  ],
  ["collected under their modules' paths and names", COLLECTED, ["plans"]],
]) {
  test(`plans ${what} each open with their own key, and destroys come first`, async () => {
    const cwd = await checkout(...paths);
    writeFiles(cwd, {
      "live/net/terraform.tfstate": await sealed(3, state()),
      "live/net/copy": await sealed(3, state()),
    });
    const { status, out } = await tofucrypt(["show", ...operands, "--detailed-exitcode"], { cwd, env });
    assert.equal(status, 2);
    assert.equal(
      out,
      `3 plans, 2 with changes. Plan: 2 to add, 0 to change, 2 to destroy.

Destroyed:
  ! replace  live/prod/db: a.again
  - delete   live/prod/db: a.gone

live/dev/db: Plan: 1 to add, 0 to change, 0 to destroy.
  + create  a.new

live/prod/db: Plan: 1 to add, 0 to change, 2 to destroy.
  ! replace  a.again
        changes: size
  - delete   a.gone

No changes:
  live/net
`,
    );
  });
}

test("the library gives what --json prints, and --deployment selects", async () => {
  const cwd = await fleet(...COLLECTED);
  const summary = await showPlans(["plans"], { dir: cwd });
  assert.deepEqual(jsonLines(await ok(tofucrypt(["show", "plans", "--json"], { cwd }))), [summary]);
  assert.deepEqual(
    [summary.totals.destroy, summary.destroys[1].address, summary.destroys[1].deployment],
    [2, "a.gone", "live/prod/db"],
  );
  const { plans } = await showPlans(["plans"], { dir: cwd, deployments: ["live/dev/*"] });
  assert.deepEqual(
    plans.map(({ location }) => location),
    [COLLECTED[0]],
  );
  await assertFails(
    showPlans(COLLECTED, { dir: cwd, deployments: ["live/dev/*"] }),
    "io",
    [/the flags do not select/],
    [],
  );
  await assertFails(showPlans("plans", { dir: cwd }), "usage", [/list of paths/], []);
});

test("audit and rotate find the owners of collected plans too", async () => {
  const cwd = await fleet(...COLLECTED);
  const results = jsonLines(await ok(tofucrypt(["audit", "--json"], { cwd }))).slice(0, -1);
  assert.deepEqual(results.map(({ deployment, status }) => `${deployment} ${status}`).sort(), [
    "live/dev/db current",
    "live/net current",
    "live/prod/db current",
  ]);
  await ok(tofucrypt(["rotate", "plans", "--yes"], { cwd }));
  assert.equal((await showPlans(["plans"], { dir: cwd })).plans.length, 3);
});

test("one plan that does not open fails the command, which then prints no review", async () => {
  for (const [files, status, cause] of [
    [{ [COLLECTED[0]]: await sealed(9, CREATE) }, 3, /plans\/dev\/db\/tfplan: /],
    [
      { [COLLECTED[0]]: "", [COLLECTED[2]]: CREATE.subarray(0, 50) },
      1,
      /dev\/db\/tfplan: .*also plans\/net\.tfplan: .*2 of 3 could not/s,
    ],
    [{ "plans/more.zip": zipSync({ tfplan2: DESTROY }) }, 1, /more\.zip: it is an archive/],
    [{ [COLLECTED[2]]: await sealed(3, state()) }, 1, /it is a state, not a plan/],
    [{ "plans/db/tfplan": await sealed(1, CREATE) }, 1, /two root modules claim it/],
  ]) {
    const cwd = await fleet(...COLLECTED);
    writeFiles(cwd, files);
    const result = await tofucrypt(["show", "plans", "--format", "markdown"], { cwd });
    assertRefused(result, status, cause);
    assert.equal(result.out, "");
  }
  const cwd = await fleet(...COLLECTED);
  writeFiles(cwd, { "empty/log.txt": "" });
  assertRefused(await tofucrypt(["show", "plans", "empty"], { cwd }), 1, /empty: no plan was found/);
  assertRefused(await tofucrypt(["show", COLLECTED[0], "plans/*.tfplan"], { cwd }), 1, /no such file/);
  assertRefused(await tofucrypt(["show", "plans", "-json"], { cwd }), 1, /is of one plan/);
});

test("a plan finds the module that it is named after, but none that came with it", async () => {
  for (const make of [fleet, checkout]) {
    const cwd = await make(...COLLECTED);
    const show = (...locations) => tofucrypt(["show", ...locations], { cwd, env });
    assert.match((await ok(show(COLLECTED[1]))).out, /2 to destroy/);
    const ran = join(cwd, "ran");
    const program = JSON.stringify([process.execPath, "-e", `require("fs").writeFileSync(${JSON.stringify(ran)}, "")`]);
    const own = terraform(`method "external" "a" {
      encrypt_command = ${program}
      decrypt_command = ${program}
    }
    plan { method = method.external.a }
    state { method = method.external.a }`);
    const created = await sealed(1, CREATE);
    writeFiles(cwd, {
      ...{ "artifact/app/main.tf": own, "artifact/app/tfplan": created, "artifact/app.tfplan": created },
      ...{ "artifact/app/.gitkeep": "", "artifact/app/terraform.tfstate": await sealed(1, state()) },
      ...{ "plans/dev/db/main.tf": own, "plans/dev/terragrunt.hcl": "" },
    });
    const attempts = [["artifact/app/tfplan"], ["artifact/app.tfplan"], ["artifact"], ["artifact/app.tfplan", "plans"]];
    if (make === checkout) {
      execFileSync("git", ["add", "artifact/app/.gitkeep"], { cwd });
      attempts.push(["."], ["artifact/app"]);
    }
    for (const locations of attempts) assertRefused(await show(...locations), 1, /no root module is known for it/);
    assert.match((await ok(show("plans"))).out, /^live\/dev\/db: Plan: 1 to add/m);
    assert.ok(!existsSync(ran));
  }
});

test("a secret of one plan is masked in the others, and a failed plan is announced", async () => {
  const cwd = folderWith({
    "plans/db": plan({ changes: [change("a.b", "create", [{ pin: "canary-shared" }], { after: ["pin"] })] }),
    "plans/app": plan({ changes: [change("a.c", "create", [{ env: "x canary-shared", size: 7 }])], more: { 20: 1 } }),
  });
  const { status, out } = await tofucrypt(
    ["show", "plans", "--values", "--format", "markdown", "--detailed-exitcode"],
    { cwd },
  );
  assert.deepEqual([status, /canary/.test(out)], [1, false]);
  assert.match(
    out,
    /^### 2 plans, 2 with changes, 1 failed and incomplete\..*plans\/app<\/code>: Planning failed.*size = 7/s,
  );
});

for (const flags of [[], ["--values"]]) {
  test(`a comment on 400 plans fits, keeps every destroy, and says what it left out ${flags}`, async () => {
    const made = (i) =>
      plan({
        changes: [
          ...Array.from({ length: 10 }, (_, n) => change(`a.created[${n}]`, "create", [{ text: "x".repeat(200) }])),
          ...(i % 40 === 39 ? [change("a.precious", "delete", [{}])] : []),
        ],
      });
    const names = Array.from({ length: 400 }, (_, i) => `plans/${"m".repeat(100)}&@all_${i}.tfplan`);
    const cwd = folderWith(Object.fromEntries(names.map((name, i) => [name, made(i)])));
    const { out } = await ok(tofucrypt(["show", "plans", "--format", "markdown", ...flags], { cwd }));
    assert.ok(Buffer.byteLength(out) <= 65_000);
    assert.match(
      out,
      /4000 to add, 0 to change, 10 to destroy\.\n\n\*\*Left out to fit a comment:\*\* the last \d+ of 4020 items, and all of \d+ modules/,
    );
    assert.equal(out.match(/\.tfplan: a\.precious/g).length, 10);
    assert.ok(out.split("\n").every((line) => !line.includes("@all") || /^<(div|h4)><code>.*&#38;@all/.test(line)));
  });
}

test("a plan that was cut off fails the review, whatever the plans are called", async () => {
  const whole = await sealed(1, CREATE);
  for (const [name, other] of [
    ["plan.out", "plan.out"],
    ["dev.plan", "prod.plan"],
  ]) {
    const cwd = await checkout(`live/dev/db/${name}`);
    writeFiles(cwd, { "live/net/plan.err": "", [`live/net/${name}`]: "No changes.\n" });
    await ok(tofucrypt(["show", "live"], { cwd, env }));
    for (const length of [0, 3, 30]) {
      writeFiles(cwd, { [`live/prod/db/${other}`]: whole.slice(0, length) });
      const { status, out, err } = await tofucrypt(["show", "live"], { cwd, env });
      assert.deepEqual([status, out, err.includes(`live/prod/db/${other}`)], [1, "", true], err);
    }
  }
});

test("a plan in a module that git tracks opens from the top of the checkout", async () => {
  const cwd = await fleet("live/dev/db/plan.out");
  const show = () => tofucrypt(["show", "live/dev/db/plan.out"], { cwd, env: { PATH: process.env.PATH } });
  execFileSync("git", ["init", "-q"], { cwd });
  assert.match((await show()).err, /no root module is known for it.*\n.*with -C/);
  execFileSync("git", ["add", "live/dev/db/main.tf"], { cwd });
  assert.match((await ok(show())).out, /create {2}a\.new/);
});

test("where git cannot be run, collected plans and a named module's state are still shown", async () => {
  const cwd = await checkout(...COLLECTED);
  writeFiles(cwd, { "live/net/terraform.tfstate": await sealed(3, state()) });
  const show = (location) => ok(tofucrypt(["show", location], { cwd, env: { PATH: folderWith() } }));
  assert.match((await show("plans")).out, /^3 plans/);
  assert.match((await show("live/net")).out, /^State: /m);
});
