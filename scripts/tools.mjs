// The real programs that the interop tests run. `node scripts/tools.mjs [NAME...]` installs those that are missing.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const TESTED_PROVIDERS = "random=3.9 local=2.9 tls=4.3 aws=6.46";
/** For the built-in table of schemas. */
const MORE_PROVIDERS = `archive=2.8 azuread=3.8 azurerm=4.74 cloudinit=2.4 dns=3.5 docker=4.2 external=2.4
  github=5.45 google=7.33 helm=3.1 http=3.6 kubectl=2.1 kubernetes=3.1 null=3.3
  postgresql=1.26 time=0.14 vault=5.9`;
const providers = (names) =>
  names
    .split(/\s+/)
    .map((name) => `terraform-provider-${name}`)
    .join(" ");

/** Each comes from conda-forge into .tools/NAME, unless `variable` holds the path of the program. */
const TOOLS = {
  "tofu-1.11.5": { spec: "opentofu=1.11.5", program: "tofu", variable: "TOFU" },
  "tofu-1.9.1": { spec: "opentofu=1.9.1", program: "tofu", variable: "TOFU_1_9" },
  moto: { spec: "moto=5.1.22", program: "moto_server", variable: "MOTO_SERVER" },
  vault: { spec: "vault=2.0.1", program: "vault", variable: "VAULT" },
  seaweedfs: { spec: "seaweedfs=4.18", program: "weed", variable: "WEED" },
  postgresql: { spec: "postgresql=18", program: "postgres", variable: "POSTGRES" },
  terraform: { spec: "terraform=1.15", program: "terraform", variable: "TERRAFORM" },
  terragrunt: { spec: "terragrunt=1.0.6", program: "terragrunt", variable: "TERRAGRUNT" },
  "terraform-1.5.7": { spec: "terraform=1.5.7", program: "terraform", variable: "TERRAFORM_1_5" },
  providers: { spec: providers(TESTED_PROVIDERS), program: "../plugins", variable: "TF_PLUGINS" },
  "schema-providers": {
    spec: providers(`${TESTED_PROVIDERS} ${MORE_PROVIDERS}`),
    program: "../plugins",
    variable: "SCHEMA_PLUGINS",
    onlyByName: true,
  },
  trivy: { spec: "trivy=0.70", program: "trivy", variable: "TRIVY" },
  checkov: { spec: "checkov=3.2", program: "checkov", variable: "CHECKOV" },
  conftest: { spec: "conftest=0.68", program: "conftest", variable: "CONFTEST" },
  consul: { spec: "consul=1.7.3", program: "consul", variable: "CONSUL" },
  kubernetes: { spec: "kubernetes-server=1.34 etcd=3.4", program: "kube-apiserver", variable: "KUBE_APISERVER" },
  age: { spec: "age=1.3", program: "age", variable: "AGE" },
  "node-26": { spec: "nodejs=26", program: "node", variable: "NODE_26" },
  "node-windows": { spec: "nodejs=20.20 --platform win-64", program: "../node.exe", variable: "NODE_WINDOWS" },
  time: { spec: "time", program: "time", variable: "GNU_TIME" },
  jq: { spec: "jq", program: "jq", variable: "JQ" },
  actionlint: { spec: "actionlint=1.7", program: "actionlint", variable: "ACTIONLINT" },
  "pre-commit": { spec: "pre-commit=4", program: "pre-commit", variable: "PRE_COMMIT_PROGRAM" },
};

const prefix = (name) => fileURLToPath(new URL(`../.tools/${name}`, import.meta.url));
const location = (name) => process.env[TOOLS[name].variable] || join(prefix(name), "bin", TOOLS[name].program);

/** The path of a program. A missing one is an error, so that no test is skipped for it. */
export function tool(name) {
  if (existsSync(location(name))) return location(name);
  throw new Error(
    `${name} is missing. Install micromamba, mamba or conda and run \`node scripts/tools.mjs ${name}\`, ` +
      `or set ${TOOLS[name].variable} to the path of its ${TOOLS[name].program} program.`,
  );
}

function install(name) {
  if (existsSync(location(name)) || process.env[TOOLS[name].variable]) return;
  const manager = ["micromamba", "mamba", "conda"].find((program) => spawnSync(program, ["--version"]).status === 0);
  if (!manager) return;
  console.error(`Installing ${TOOLS[name].spec} into .tools/${name}`);
  const args = ["create", "-q", "-y", "-p", prefix(name), "--override-channels", "-c", "conda-forge"];
  spawnSync(manager, [...args, ...TOOLS[name].spec.split(" ")], { stdio: ["ignore", "ignore", "inherit"] });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const forTests = Object.keys(TOOLS).filter((name) => !TOOLS[name].onlyByName);
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : forTests) {
    try {
      install(name);
      tool(name);
    } catch (error) {
      console.error(error.message);
      process.exitCode = 1;
    }
  }
}
