import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { decodeText } from "../../core/bytes.ts";
import { hasCode } from "../../core/errors.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import type { Environment, PluginContext } from "../../core/plugins.ts";
import { readWhole } from "../../core/read-file.ts";
import { evaluate, parseJson, parseNative, type Value } from "../../hcl/index.ts";

/** What OpenTofu's CLI configuration says about one host. */
export interface CliConfig {
  token?: string | undefined;
  /** From a `host` block, which takes the place of asking the host. */
  services?: Record<string, string | undefined>;
  /** The credentials helper's program and arguments. */
  helper?: string[] | undefined;
  /** Why files were passed over. OpenTofu too goes on without them. */
  readonly problems: string[];
}

/** In lower case and Punycode, without the default port. Undefined for what is no host. */
export function hostOf(text: string): string | undefined {
  return /^[^\s/?#@\\]+$/.test(text) ? URL.parse(`https://${text}`)?.host : undefined;
}

/** Later files win. */
export async function readCliConfig({ env, folder }: PluginContext, host: string): Promise<CliConfig> {
  const config: CliConfig = { problems: [] };
  for (const path of configFiles(env).map((file) => resolve(folder, file))) {
    try {
      if (existsSync(path)) Object.assign(config, await readFile(path, host, env));
    } catch (error) {
      if (!hasCode(error, "config", "io", "limit")) throw error;
      config.problems.push(error.message);
    }
  }
  return config;
}

async function readFile(name: string, host: string, env: Environment): Promise<Partial<CliConfig>> {
  const source = { name, text: decodeText(await readWhole(name, name, MAX_CONFIG_BYTES)) };
  const body = /^\s*\{/.test(source.text) ? parseJson(source) : parseNative(source);
  const { blocks } = body.content({ blocks: { credentials: 1, credentials_helper: 1, host: 1 }, partial: true });
  const found: Partial<CliConfig> = {};
  for (const { type, labels, body: inner } of blocks) {
    const [label = ""] = labels;
    const argument = (wanted: string): Value | undefined => {
      const attribute = inner.content({ attributes: [wanted], partial: true }).attributes.get(wanted);
      return attribute && evaluate(attribute.expression);
    };
    if (type === "credentials_helper") {
      const [program, args] = [helperProgram(label, env), argument("args")];
      found.helper = program
        ? [program, ...(args?.kind === "tuple" ? args.items.map((arg) => textOf(arg) ?? "") : [])]
        : undefined;
    } else if (hostOf(label) === host && type === "credentials") found.token = textOf(argument("token"));
    else if (hostOf(label) === host) {
      const services = argument("services");
      const entries = services?.kind === "object" ? [...services.entries] : [];
      found.services = Object.fromEntries(entries.map(([id, address]) => [id, textOf(address)]));
    }
  }
  return found;
}

function textOf(value: Value | undefined): string | undefined {
  return value?.kind === "string" ? value.value : undefined;
}

/** A file that the environment names is the only one. */
function configFiles(env: Environment): string[] {
  const named = env.TF_CLI_CONFIG_FILE || env.TERRAFORM_CONFIG;
  if (named) return [named];
  const xdg = env.XDG_CONFIG_HOME ? [join(env.XDG_CONFIG_HOME, "opentofu")] : [];
  const { files, folder: usual } = usualPlaces(env);
  const main = [...files, ...xdg.map((path) => join(path, "tofurc"))].find((path) => existsSync(path));
  const folder = [usual, ...xdg].find((path) => existsSync(path));
  return [
    ...(main ? [main] : []),
    ...(folder ? entriesOf(folder).filter((path) => /\.tfrc(\.json)?$/.test(path)) : []),
  ];
}

function usualPlaces(env: Environment): { files: string[]; folder: string } {
  const isWindows = process.platform === "win32";
  const home = (isWindows ? env.APPDATA : env.HOME) || homedir();
  const files = isWindows ? ["tofu.rc", "terraform.rc"] : [".tofurc", ".terraformrc"];
  return {
    files: files.map((name) => join(home, name)),
    folder: join(home, isWindows ? "terraform.d" : ".terraform.d"),
  };
}

/** The newest `terraform-credentials-NAME` among the user's plug-ins. */
function helperProgram(name: string, env: Environment): string | undefined {
  const system = `${process.platform.replace("win32", "windows")}_${process.arch.replace("x64", "amd64")}`;
  const folders = [usualPlaces(env).folder, ...(env.XDG_DATA_HOME ? [join(env.XDG_DATA_HOME, "opentofu")] : [])]
    .map((folder) => join(folder, "plugins"))
    .flatMap((folder) => [folder, join(folder, system)]);
  const versionOf = (path: string): string | undefined => {
    const [, found, version = ""] =
      /[/\\]terraform-credentials-([^/\\]+?)(?:_v([^/\\]+?))?(?:\.exe)?$/.exec(path) ?? [];
    return found === name ? version : undefined;
  };
  return folders
    .flatMap(entriesOf)
    .filter((path) => versionOf(path) !== undefined)
    .sort((a, b) => String(versionOf(b)).localeCompare(String(versionOf(a)), "en", { numeric: true }))[0];
}

function entriesOf(folder: string): string[] {
  return existsSync(folder)
    ? readdirSync(folder)
        .sort()
        .map((name) => join(folder, name))
    : [];
}
