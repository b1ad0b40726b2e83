import { existsSync } from "node:fs";
import { configError } from "../../core/errors.ts";
import { decodeJson, isRecord, readFields } from "../../core/json.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { redact } from "../../core/redact.ts";
import { runProgram } from "../../core/subprocess.ts";
import { readSettingFile, settingPath } from "../credential-file.ts";
import { serviceError } from "../faults.ts";

// The token that an external account exchanges, read as Go reads it. google-auth-library would send a file's final
// newline, and take whatever a program writes to standard error for part of its reply.

type Json = Record<string, unknown>;

const PROGRAM = "the program of the Google credentials";
const PROGRAM_TIMEOUT_MS = 30_000;
const SAML = "urn:ietf:params:oauth:token-type:saml2";

/** For a file or a program. Undefined for a URL and for AWS, which are left to the library. */
export function subjectTokenSource(
  context: PluginContext,
  account: Json,
  { file, format, executable }: Json,
): (() => Promise<string>) | undefined {
  if (typeof file === "string" && file) return () => fromFile(context, file, isRecord(format) ? format : {});
  if (!isRecord(executable)) return undefined;
  if (context.env.GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES !== "1") {
    throw configError("the Google credentials run a program", "set GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1");
  }
  return () => fromProgram(context, account, executable);
}

async function fromFile(context: PluginContext, path: string, format: Json): Promise<string> {
  const text = (await readSettingFile(context, "credential_source.file", path)).trim();
  const json = decodeJson(text);
  const token = format.type === "json" ? isRecord(json) && json[String(format.subject_token_field_name)] : text;
  if (token && typeof token === "string") return token;
  throw configError(
    "the file of credential_source.file holds no token",
    "check the file, and credential_source.format",
  );
}

async function fromProgram(context: PluginContext, account: Json, executable: Json): Promise<string> {
  const settings = readFields(executable, { command: "string", timeout_millis: "integer", output_file: "string" });
  const { command = "", timeout_millis: timeoutMs = PROGRAM_TIMEOUT_MS, output_file: cache } = settings ?? {};
  if (!command.trim()) throw configError("credential_source.executable has no command", "check the credentials");
  if (cache && existsSync(settingPath(context, cache))) {
    const { token } = readReply(await readSettingFile(context, "credential_source.executable.output_file", cache));
    if (token) return token;
  }

  const impersonation = String(account.service_account_impersonation_url);
  const email = /\/serviceAccounts\/([^/]+):generateAccessToken$/.exec(impersonation)?.[1];
  const env = {
    ...context.env,
    GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE: String(account.audience),
    GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE: String(account.subject_token_type),
    GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE: "0",
    ...(email && { GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL: email }),
    ...(cache && { GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE: cache }),
  };
  const program = { name: PROGRAM, command: command.trim().split(/\s+/), folder: context.folder, env, timeoutMs };
  const { stdout } = await runProgram({ ...program, maxOutputBytes: MAX_CONFIG_BYTES }, new Uint8Array(), {});
  const { token, problem = "" } = readReply(stdout);
  if (token) return token;
  throw serviceError(`${PROGRAM} gave no token: ${redact(problem, env).slice(0, 200)}`, "run it by hand to see why");
}

function readReply(text: string | Uint8Array): { token?: string; problem?: string } {
  const reply = decodeJson(text);
  if (!isRecord(reply) || reply.version !== 1) return { problem: "its reply is not JSON with version 1" };
  if (reply.success !== true) return { problem: `it reports the code ${reply.code}` };
  const expiry = Number(reply.expiration_time);
  if (expiry > 0 && expiry * 1000 < Date.now()) return { problem: "the token has expired" };
  const token = reply.token_type === SAML ? reply.saml_response : reply.id_token;
  return token && typeof token === "string" ? { token } : { problem: "its reply lacks id_token or saml_response" };
}
