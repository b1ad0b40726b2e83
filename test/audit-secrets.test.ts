import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { rmSync, symlinkSync, utimesSync } from "node:fs";
import { basename, join } from "node:path";
import { after, describe, test } from "node:test";
import { audit } from "../src/index.ts";
import { startS3 } from "./stand-ins/s3.ts";
import { auditIn, sealWith } from "./support/engine.ts";
import { plan } from "./support/plans.ts";
import { needs } from "./support/platform.mjs";
import { folderWith, jsonLines, ok, snapshot, tofucrypt, writeFiles } from "./support/run.ts";
import { bothTargets, keyed, literalMethod, passphraseMethod, state, terraform } from "./support/samples.ts";

// Which secrets were exposed, and have they changed? interop/leak.test.ts has the whole drill, with real tofu.

const service = await startS3();
after(service.close);
const NAME = "terraform.tfstate";
const [OLD, NEW] = ['canary <old> "pw"&1', "canary-new-value"];
const WITH_FALLBACK = terraform(literalMethod("main", 1) + literalMethod("old", 2) + bothTargets(["main", "old"]));
const under = (byte, content) => sealWith({ "main.tf": keyed(byte) }, content);

/** As Terraform 1.5 writes it, with no marks. Each resource is `[address, attributes, provider]`. */
function stateWith(all, { outputs = {}, lineage = "one" } = {}) {
  const resources = all.map(([address, attributes, provider = `hashicorp/${address.match(/([a-z]+)_/)[1]}`]) => {
    const [name, type, mode = "managed"] = address.split(".").reverse();
    const from = type.startsWith("terraform_") ? "terraform.io/builtin/terraform" : `registry.terraform.io/${provider}`;
    return { mode, type, name, provider: `provider["${from}"]`, instances: [{ attributes }] };
  });
  return JSON.stringify({ version: 4, terraform_version: "1.5.7", serial: 1, lineage, outputs, resources });
}
const password = (result, name = "db") => [`random_password.${name}`, { result, length: 24 }];
const output = (value) => ({ value, type: "dynamic", sensitive: true });
const statesOf = ({ secrets }) => secrets.map(({ name, state }) => `${name} ${state}`);

async function listed(files, options) {
  const { summary } = await auditIn(folderWith({ "main.tf": WITH_FALLBACK, ...files }), { secrets: true, ...options });
  assert.doesNotMatch(JSON.stringify(summary), /canary/);
  return summary;
}

describe("an exposed secret", { concurrency: 2 }, () => {
  const holder = (text) => ["terraform_data.x", { input: { value: text, type: "string" } }];
  for (const [where, resources, expected] of [
    ["in the same place", [password(OLD)], "live"],
    ["under another name", [password(OLD, "moved"), password(NEW)], "live"],
    ["in a connection string", [password(NEW), holder(`host=db password=${OLD} ssl=on`)], "live"],
    ["in a URL", [password(NEW), holder(`postgres://app:${encodeURIComponent(OLD)}@db`)], "live"],
    [
      "in JSON",
      [
        password(NEW),
        holder(JSON.stringify({ OLD }).replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")),
      ],
      "live",
    ],
    ["in base64", [password(NEW), holder(btoa(OLD))], "live"],
    ["inside a script in base64", [password(NEW), holder(btoa(`export PW=${OLD}\nstart`))], "live"],
    ["nowhere", [password(NEW), holder("canary <old>")], "changed"],
  ])
    test(`that is now ${where} is ${expected}`, async () => {
      const files = {
        [NAME]: await under(1, stateWith(resources)),
        [`${NAME}.backup`]: await under(2, stateWith([password(OLD)])),
      };
      const summary = await listed(files, { accept: ["fallback"] });
      assert.deepEqual(
        [statesOf(summary), summary.passed],
        [[`random_password.db.result ${expected}`], expected === "changed"],
      );
    });

  test("that is short counts only as a sensitive value, and not beside a longer part", async () => {
    const login = (pass) => output({ user: "admin", port: 5432, pass });
    const before = stateWith([], { outputs: { login: login(OLD), pin: output("1234"), code: output("4321") } });
    const now = stateWith([holder("4321")], { outputs: { login: login(NEW), other: output(1234) } });
    const summary = await listed({ [NAME]: await under(1, now), "old.json": before });
    assert.deepEqual(statesOf(summary), ["output.code changed", "output.login changed", "output.pin live"]);
  });

  test("is not kept live by the settings beside it, nor changed by them", async () => {
    const login = (password, host) => ({ username: "authentik", host, client_id: "0123456789", password });
    const at = (password, host) => ({
      login: output({ app: login(password, "postgres.internal") }),
      region: output("eu-west-1"),
      document: output(JSON.stringify(login("canary-kept", host))),
      roles: output({ admin: password, user: "canary-also-kept" }),
    });
    const summary = await listed({
      [NAME]: await under(1, stateWith([], { outputs: at(NEW, "new.internal") })),
      "old.json": stateWith([], { outputs: at(OLD, "old.internal") }),
    });
    assert.deepEqual(statesOf(summary), ["output.document live", "output.login changed", "output.roles live"]);
  });

  test("is never called changed where its state is gone, or a state in use did not open", async () => {
    const [before, now] = [stateWith([password(OLD)]), stateWith([password(NEW)])];
    for (const [files, options] of [
      [{ [NAME]: await under(1, stateWith([], { lineage: "other" })) }],
      [{ [NAME]: await under(1, now), [`${NAME}.d/prod/${NAME}`]: await under(9, now) }],
      [{ [NAME]: await under(1, now) }, { noKeys: true, keys: { noKeys: true } }],
    ])
      assert.deepEqual(statesOf(await listed({ ...files, "old.json": before }, options)), [
        "random_password.db.result unknown",
      ]);
  });

  test("that is named with --exposed and not opened fails the audit", async () => {
    const cwd = folderWith({ "main.tf": keyed(1), leaked: await under(1, stateWith([password(OLD)])) });
    const { status, out } = await tofucrypt(["audit", "--no-keys", "--exposed", "leaked"], { cwd });
    assert.equal(status, 2);
    assert.match(out, /^stop: leaked: it is exposed, and was not opened/m);
  });

  test("in a folder of --exposed that cannot be read in full fails the audit", needs("symlinks"), async () => {
    const cwd = folderWith({ "app/main.tf": keyed(1), "leaked/a.tfstate": stateWith([password(OLD)]) });
    writeFiles(cwd, { [`app/${NAME}`]: await under(1, stateWith([password(NEW)])) });
    const audit = () => tofucrypt(["audit", "-C", "app", "--exposed", "../leaked"], { cwd });
    await ok(audit());
    symlinkSync("unmounted", join(cwd, "leaked/b.tfstate"));
    const { status, err } = await audit();
    assert.deepEqual([status, /b\.tfstate: it is a link that leads nowhere/.test(err)], [1, true]);
  });

  test("is counted in a whole sentence on the page", async () => {
    const cwd = folderWith({ "main.tf": keyed(1), [NAME]: stateWith([password(OLD)]) });
    const { out } = await tofucrypt(["audit", "--secrets", "--format", "html"], { cwd });
    assert.match(out, /\. 1 exposed secret: 1 live\.<br>/);
  });

  test("is found in a reader's copy, and in the credentials that init or a reader saved", async () => {
    const config = { value: { bucket: "b", secret_key: "canary-reader-key" }, type: "dynamic" };
    const outputs = { value: { id: "vpc-0123456789", db: OLD }, type: "dynamic" };
    const summary = await listed({
      "net/main.tf": keyed(1),
      [`net/${NAME}`]: await under(
        1,
        stateWith([], {
          outputs: { db: output(OLD), id: { value: "vpc-0123456789", type: "string" } },
          lineage: "net",
        }),
      ),
      [NAME]: stateWith([["data.terraform_remote_state.net", { backend: "none", outputs, config }]]),
      [`.terraform/${NAME}`]: JSON.stringify({
        version: 3,
        backend: { type: "local", config: { token: "canary-token" } },
      }),
    });
    assert.deepEqual(statesOf(summary), [
      "backend.token unknown",
      "data.terraform_remote_state.net.config.secret_key live",
      "data.terraform_remote_state.net.outputs.db live",
    ]);
  });

  test("of a provider with no schema is missed with a note, and listed with --schemas", async () => {
    const block = { attributes: { key: { type: "string", sensitive: true } } };
    const schemas = {
      format_version: "1.0",
      provider_schemas: {
        "registry.terraform.io/acme/acme": { resource_schemas: { acme_api: { version: 0, block } } },
      },
    };
    const files = {
      [NAME]: stateWith([["acme_api.a", { key: OLD }, "acme/acme"]]),
      "schemas.json": JSON.stringify(schemas),
    };
    const isShort = ({ warnings }) => /acme\/acme.*may be short/.test(warnings.join());
    const [without, given] = [await listed(files), await listed(files, { schemas: "schemas.json" })];
    assert.deepEqual(
      [statesOf(without), isShort(without), statesOf(given), isShort(given)],
      [[], true, ["acme_api.a.key live"], false],
    );
  });
});

describe("the command", { concurrency: 2 }, () => {
  function project(files, env) {
    const cwd = folderWith({ "main.tf": keyed(1), ...files });
    const traces = [OLD, NEW].flatMap((text) => [
      btoa(text),
      ...["sha256", "sha1", "md5"].map((hash) => createHash(hash).update(text).digest("hex")),
    ]);
    async function to(line) {
      const result = await tofucrypt(line.split(" "), { cwd, env });
      for (const trace of ["canary", ...traces]) assert.ok(!(result.out + result.err).includes(trace), line);
      return result;
    }
    return { cwd, to };
  }

  test("counts a backup as exposed, with its date, and leaks nothing in any format", async () => {
    const { cwd, to } = project({ [NAME]: await under(1, state({ secret: OLD })) });
    const outside = folderWith();
    await ok(to(`backup -o ${outside}`));
    for (const name of Object.keys(snapshot(outside))) utimesSync(join(outside, name), 0, new Date("2020-03-04"));
    assert.match((await ok(to("audit --secrets"))).out, /^No exposed secret was found/m);
    for (const format of ["table", "json", "html", "sarif"]) {
      const { status, out } = await to(`audit --exposed ${outside} --verbose --format ${format}`);
      assert.deepEqual([status, /output\.password/.test(out), /secret-live/.test(out)], [2, true, true], out);
    }
    assert.match((await to(`audit --exposed ${outside}`)).out, /output\.password .* live, exposed since 2020-03-04/);
    writeFiles(cwd, {
      "tofucrypt.hcl": 'accept "secret-live" {\nlocations = ["output.*"]\nreason = "A made-up value"\n}',
    });
    assert.match((await ok(to(`audit --exposed ${outside}`))).out, /live, .*accepted: A made-up value/);

    rmSync(join(cwd, "tofucrypt.hcl"));
    writeFiles(cwd, { [NAME]: await under(1, state({ secret: NEW })) });
    assert.match(
      (await ok(to(`audit --exposed ${outside} --strict`))).out,
      /^The one exposed secret has been changed/m,
    );
    let last;
    for await (last of audit({ dir: cwd, exposed: [outside], env: {} }));
    assert.deepEqual([last.passed, statesOf(last)], [true, ["output.password changed"]]);

    for (const [location, status] of [
      ["typo", 1],
      [folderWith(), 1],
      [folderWith({ [NAME]: await under(9, state()) }), 2],
    ]) {
      const result = await to(`audit --exposed ${location}`);
      assert.deepEqual([result.status, (result.out + result.err).includes(basename(location))], [status, true]);
    }
  });

  test("remembers that a copy which push kept was under an old key", async () => {
    const { cwd, to } = project({ "main.tf": keyed(2), [NAME]: await under(2, state({ secret: OLD })) });
    writeFiles(cwd, { "../next.json": state({ secret: OLD, serial: 4 }) });
    await ok(to("push ../next.json"));
    await ok(to("audit --secrets"));
    writeFiles(cwd, { "main.tf": WITH_FALLBACK });
    await ok(to("migrate"));
    assert.match((await to("audit --secrets")).out, /output\.password .* live/);
  });

  test("does not vouch for a state whose exposed copies are gone", async () => {
    const files = { "main.tf": WITH_FALLBACK, [NAME]: await under(2, state({ secret: OLD })) };
    const { cwd, to } = project(files);
    assert.match((await to("audit --secrets")).out, /before you change a secret, run `tofucrypt backup/);
    await ok(to("migrate"));
    const { status, out } = await to("audit --secrets --strict");
    assert.equal(status, 2);
    assert.match(out, /terraform.tfstate: it has secrets, and no copy.*The list may be short/s);

    const outside = folderWith();
    await ok(to(`backup -o ${outside}`));
    writeFiles(cwd, { [NAME]: await under(1, state({ secret: NEW })) });
    const evidence = await ok(to(`audit --exposed ${outside} --strict`));
    assert.match(evidence.out, /has been changed\.\nPassed: nothing is exposed, but for the copies of --exposed/);
  });

  test("lists a plan's secrets with its state's, and follows its variables and its passphrase", async () => {
    const main = `variable "token" { sensitive = true }\nvariable "pass" {}
      ${terraform(passphraseMethod("main", "var.pass") + bothTargets(["main"]))}`;
    const [leaked, fresh] = ["canary-leaked-passphrase", "canary-fresh-passphrase"];
    const sealed = (pass, content) => sealWith({ "main.tf": main, "terraform.tfvars": `pass = "${pass}"` }, content);
    const before = stateWith([password(OLD)]);
    const variables = { token: OLD, pass: leaked };
    const plans = folderWith({
      "first.tfplan": plan({ variables, files: { "main.tf": main } }),
      "later.tfplan": plan({ variables, files: { "main.tf": main }, state: before }),
    });
    const statesWith = async (pass, now) => {
      const cwd = folderWith({ "db/main.tf": main, [`db/${NAME}`]: await sealed(pass, now) });
      const env = { TF_VAR_pass: pass, LEAKED: leaked };
      const args = ["audit", "--json", "--exposed", plans, "--from-passphrase-env", "LEAKED"];
      const { secrets } = jsonLines(await tofucrypt(args, { cwd, env })).at(-1);
      return secrets.map(({ deployment, name, state }) => `${deployment === "db" ? "db " : ""}${name} ${state}`).sort();
    };
    const names = ["db random_password.db.result", "db var.pass", "db var.token", "var.pass", "var.token"];
    assert.deepEqual(
      await statesWith(leaked, before),
      names.map((name) => `${name} live`),
    );
    assert.deepEqual(
      await statesWith(fresh, stateWith([password(NEW)])),
      names.map((name) => `${name} changed`),
    );
  });

  test("says that the list may be short if it did not open a deleted module's archive copy", async () => {
    const { name, bucket, env } = service.fresh();
    const backend = `terraform {\nbackend "s3" {\nbucket = "${name}"\nkey = "app"\nuse_lockfile = true\n}\n}\n`;
    const { cwd, to } = project({ "backend.tf": backend }, env);
    for (const body of [state({ secret: OLD }), await under(1, state({ secret: OLD }))]) bucket.put("app", body);
    await ok(to("scrub --yes"));
    writeFiles(cwd, { "backend.tf": backend.replace('"app"', '"other"') });
    bucket.put("other", await under(1, state({ lineage: "other", secret: NEW })));
    assert.match((await to("audit --secrets")).out, /app.tofucrypt-archive.*is an archive copy.*may be short/s);
  });

  test("keeps the secrets of states at a URL apart", async () => {
    const { name, bucket, env } = service.fresh();
    for (const [key, secret] of Object.entries({ a: OLD, b: NEW }))
      for (const body of [state({ lineage: key, secret }), await under(1, state({ lineage: key, secret: OLD }))])
        bucket.put(`${key}.tfstate`, body);
    const result = await project({}, env).to(`audit s3://${name}/ --config main.tf --secrets --json`);
    assert.deepEqual(statesOf(jsonLines(result).at(-1)), ["output.password live", "output.password changed"]);
  });

  test("knows an old version by --exposed, and a scrubbed one by its archive copy", async () => {
    const { name, bucket, env } = service.fresh();
    const backend = `terraform {\nbackend "s3" {\nbucket = "${name}"\nkey = "app"\nuse_lockfile = true\n}\n}\n`;
    const { to } = project({ "backend.tf": backend }, env);
    const { id } = bucket.put("app", await under(1, state({ secret: NEW })));
    bucket.put("app", state({ secret: OLD }));
    bucket.put("app", await under(1, state({ secret: NEW })));
    await ok(to("scrub --yes"));
    const summary = async (line) => jsonLines(await to(`${line} --json`)).at(-1);
    assert.deepEqual(statesOf(await summary("audit --secrets")), ["output.password changed"]);
    for (const location of [`.@${id}`, `s3://${name}/app@${id}`, "."])
      assert.deepEqual(statesOf(await summary(`audit --exposed ${location}`)), ["output.password live"], location);
  });
});
