import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, readFields } from "../../core/json.ts";
import { MAX_CONFIG_BYTES, PROGRAM_TIMEOUT_MS } from "../../core/limits.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { runProgram } from "../../core/subprocess.ts";
import { type CliConfig, hostOf } from "./cli-config.ts";

const PREFIX = "TF_TOKEN_";

/** A host's token, in OpenTofu's order: its variable, a `credentials` block, then the credentials helper. */
export async function tokenFor(host: string, config: CliConfig, context: PluginContext): Promise<string> {
  const variable = Object.keys(context.env).find(
    (name) =>
      name.startsWith(PREFIX) && hostOf(name.slice(PREFIX.length).replaceAll("__", "-").replaceAll("_", ".")) === host,
  );
  const token = (variable && context.env[variable]) || config.token || (await fromHelper(host, config, context));
  if (token) return token;
  throw new TofucryptError("service", `no credentials for ${host}`, {
    details: config.problems,
    hint: `run \`tofu login ${host}\`, or set ${PREFIX}${host.replaceAll("-", "__").replaceAll(".", "_")}`,
  });
}

async function fromHelper(
  host: string,
  { helper }: CliConfig,
  { env, folder }: PluginContext,
): Promise<string | undefined> {
  if (!helper) return undefined;
  const program = { name: "the credentials helper", command: [...helper, "get", host], env, folder };
  const limits = { timeoutMs: PROGRAM_TIMEOUT_MS, maxOutputBytes: MAX_CONFIG_BYTES };
  const { stdout } = await runProgram({ ...program, ...limits }, new Uint8Array(), {});
  return readFields(decodeJson(stdout), { token: "string" })?.token;
}
