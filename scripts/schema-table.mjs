// npm run schemas: regenerates src/review/schemas/table.json from the providers that scripts/tools.mjs names.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { brotliCompressSync, constants } from "node:zlib";
import { tool } from "./tools.mjs";

const TABLE = fileURLToPath(new URL("../src/review/schemas/table.json", import.meta.url));

/** conda-forge installs every provider under hashicorp/. These are also published under other addresses. */
const OTHER_SOURCES = {
  docker: ["kreuzwerker/docker"],
  github: ["integrations/github"],
  google: ["hashicorp/google-beta", "opentofu/google-beta"],
  kubectl: ["alekc/kubectl"],
  postgresql: ["cyrilgdn/postgresql"],
};
const BUILT_IN = "terraform.io/builtin/terraform";
const SECTIONS = { managed: "resource_schemas", data: "data_source_schemas", ephemeral: "ephemeral_resource_schemas" };
const HUGE = 50_000;

const each = (all, change) =>
  all && Object.fromEntries(Object.entries(all).map(([name, item]) => [name, change(item)]));

/** Without descriptions, and all else that no review needs. */
const trimmed = ({ attributes, block_types, nesting_mode }) => ({
  nesting_mode,
  attributes: each(attributes, ({ type, nested_type, sensitive }) => ({
    type,
    nested_type: nested_type && trimmed(nested_type),
    sensitive,
  })),
  block_types: each(block_types, ({ nesting_mode, block }) => ({ nesting_mode, block: trimmed(block) })),
});

/** The table's lines for one entry of `provider_schemas`. */
function linesOf(provider, identities = {}) {
  const line = (key, { version, block }, identityVersion) =>
    `${key} ${JSON.stringify({ block: trimmed(block ?? {}), version: version || undefined, identityVersion })}`;
  // A data source follows the resource of its name, since the two compress well together.
  const types = Object.entries(SECTIONS)
    .flatMap(([mode, section]) =>
      Object.entries(provider[section] ?? {}).map(([type, schema]) => ({ mode, type, schema })),
    )
    .sort((a, b) => (a.type < b.type ? -1 : Number(a.type > b.type)));
  return [
    line("provider ", provider.provider ?? {}),
    ...types.map(({ mode, type, schema }) =>
      line(`${mode} ${type}`, schema, mode === "managed" ? identities[type]?.version : undefined),
    ),
  ];
}

function packed(lines) {
  const params = { [constants.BROTLI_PARAM_LGWIN]: constants.BROTLI_MAX_WINDOW_BITS };
  return brotliCompressSync(`\n${lines.join("\n").replaceAll('{"type":"string"}', "$")}\n`, { params }).toString(
    "base64",
  );
}

function generate() {
  const plugins = tool("schema-providers");
  const folder = join(plugins, "registry.terraform.io/hashicorp");
  const versions = Object.fromEntries(readdirSync(folder).map((name) => [name, readdirSync(join(folder, name))[0]]));
  const cwd = mkdtempSync(join(tmpdir(), "schemas-"));
  const env = { ...process.env, CHECKPOINT_DISABLE: "1", TF_CLI_CONFIG_FILE: "/dev/null" };
  const run = (name, ...args) => execFileSync(tool(name), args, { cwd, env, maxBuffer: 2 ** 30 });
  const required = Object.keys(versions).map((name) => [name, { source: `registry.terraform.io/hashicorp/${name}` }]);
  const module = {
    terraform: { required_providers: Object.fromEntries(required) },
    resource: { terraform_data: { a: {} } },
  };
  writeFileSync(join(cwd, "main.tf.json"), JSON.stringify(module));
  // OpenTofu 1.11 does not print the schemas of identities.
  const [all, later] = ["tofu-1.11.5", "terraform"].map((name) => {
    run(name, "init", `-plugin-dir=${plugins}`);
    return JSON.parse(run(name, "providers", "schema", "-json")).provider_schemas;
  });
  const release = JSON.parse(run("tofu-1.11.5", "version", "-json")).terraform_version;
  rmSync(cwd, { recursive: true });

  const table = Object.entries(all).map(([address, provider]) => {
    const [name, lines] = [address.split("/").at(-1), linesOf(provider, later[address].resource_identity_schemas)];
    const parts = [lines.filter(({ length }) => length < HUGE), lines.filter(({ length }) => length >= HUGE)];
    return {
      sources:
        address === BUILT_IN ? [address] : [`hashicorp/${name}`, `opentofu/${name}`, ...(OTHER_SOURCES[name] ?? [])],
      version: versions[name] ?? release,
      parts: parts.filter(({ length }) => length > 0).map(packed),
    };
  });
  writeFileSync(TABLE, `${JSON.stringify(table, null, 2)}\n`);
}

generate();
