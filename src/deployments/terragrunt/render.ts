import { availableParallelism } from "node:os";
import { join } from "node:path";
import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { withPrivateFolder } from "../../core/private-folder.ts";
import { ProgramMissing, runProgram } from "../../core/subprocess.ts";
import { atMost } from "../../core/turns.ts";
import type { Base } from "../candidate.ts";

type Json = Readonly<Record<string, unknown>>;

/** A unit's configuration, as Terragrunt has evaluated it. It holds secrets. */
export interface Rendered {
  readonly remoteState: Json | undefined;
  readonly terraform: Json;
  /** Its `terraform_binary`, or an empty string. */
  readonly binary: string;
  readonly generate: ReadonlyMap<string, Json>;
  readonly inputs: ReadonlyMap<string, unknown>;
  readonly dependencies: readonly Json[];
  readonly role: {
    readonly arn: string;
    readonly sessionName: string;
    readonly seconds: number;
    readonly token: string;
  };
  /** The files that it was put together from. */
  readonly files: readonly string[];
  /** The levels at which Terragrunt logged anything. It exits 0 even after an error about a dependency. */
  readonly logged: ReadonlySet<string>;
}

/** Much of a render is waiting, for the disk or for a program that the configuration runs. */
const inTurn = atMost(2 * availableParallelism());
/** Reading a dependency's outputs may take an `init`. */
const TIMEOUTS = 10;

/**
 * Asks Terragrunt for a unit's configuration. Unless it is to `readDependencies`, it gets no working `tofu`: that is
 * ten times as fast, and a dependency's state may be the very one that `tofu` cannot open yet.
 */
export function render({ site, inputs, runtime }: Base, folder: string, readDependencies: boolean): Promise<Rendered> {
  // Terragrunt generates its dependencies' files, keys included, so they go to a private folder.
  const place = { prefix: "tofucrypt-terragrunt-", env: inputs.env, needed: MAX_CONFIG_BYTES };
  return inTurn(() =>
    withPrivateFolder(place, async (scratch) => {
      try {
        const env = {
          ...inputs.env,
          TG_DOWNLOAD_DIR: scratch,
          TG_NON_INTERACTIVE: "true",
          ...(!readDependencies && { TG_TF_PATH: join(scratch, "no-tofu") }),
          ...Object.fromEntries(NOT_PASSED_ON.map((name) => [name, undefined])),
        };
        const command = ["terragrunt", "render", "--json", "--with-metadata", "--log-format=json", "--log-level=warn"];
        const timeoutMs = runtime.context(folder).timeoutMs * (readDependencies ? TIMEOUTS : 1);
        const program = {
          name: "terragrunt render",
          command,
          folder,
          env,
          timeoutMs,
          maxOutputBytes: MAX_CONFIG_BYTES,
        };
        const hide = (stderr: string): string => summaryOf(stderr, (path) => site.files.label(path));
        const { stdout, stderr } = await runProgram({ ...program, hide }, new Uint8Array(), site);
        return readRendered(stdout, stderr);
      } catch (error) {
        if (!(error instanceof ProgramMissing)) throw error;
        throw new TofucryptError("service", "it is a Terragrunt unit, and terragrunt is not on the path", {
          hint: "install Terragrunt 1.0 or later, or pass --no-terragrunt to leave its units out",
        });
      }
    }),
  );
}

/** Each would write the result to a file, render other units too, or silence the log. */
const NOT_PASSED_ON = [
  "TG_RENDER_WRITE",
  "TG_RENDER_OUT",
  "TG_RENDER_ALL",
  "TG_ALL",
  "TG_WORKING_DIR",
  "TG_LOG_DISABLE",
  "TG_LOG_CUSTOM_FORMAT",
  "TG_INPUTS_DEBUG",
];

function logOf(stderr: string): { level: string; msg: string }[] {
  const entries = stderr.split("\n").map(decodeJson).filter(isRecord);
  return entries.map(({ level, msg }) => ({ level: String(level), msg: String(msg) }));
}

/** Terragrunt quotes source lines and values, so only the kind and the place of each error are kept. */
function summaryOf(stderr: string, label: (path: string) => string): string {
  const lines = logOf(stderr).flatMap(({ msg }) => {
    const [, path, line] = /^\s*on (.+) line (\d+)\b/.exec(msg) ?? [];
    const kept = /^Error: [A-Za-z ]+$|Required environment variable \w+/.exec(msg)?.[0];
    return path ? [`at ${label(path)}:${line}`] : (kept ?? []);
  });
  return [...new Set(lines)].join("\n");
}

function readRendered(stdout: Uint8Array, stderr: string): Rendered {
  const json = decodeJson(stdout);
  if (!isRecord(json)) {
    throw new TofucryptError("service", "terragrunt render printed no configuration", {
      hint: "use Terragrunt 1.0 or later, and check that nothing else prints to its standard output",
    });
  }
  const files = new Set<string>();
  const unwrap = (field: unknown): unknown => {
    const { value, metadata }: Json = isRecord(field) ? field : {};
    if (isRecord(metadata) && typeof metadata.found_in_file === "string") files.add(metadata.found_in_file);
    return value;
  };
  const record = (value: unknown): Json | undefined => (isRecord(value) ? value : undefined);
  const each = (fields: unknown): [string, unknown][] =>
    Object.entries(record(fields) ?? {}).map(([name, field]) => [name, unwrap(field)]);
  const text = (field: unknown): string => String(unwrap(field) ?? "");
  each(json.locals);
  return {
    remoteState: record(unwrap(json.remote_state)),
    terraform: record(unwrap(json.terraform)) ?? {},
    binary: text(json.terraform_binary),
    generate: new Map(each(json.generate).map(([name, block]) => [name, record(block) ?? {}])),
    inputs: new Map(each(json.inputs)),
    dependencies: each(json.dependency).map(([, block]) => record(block) ?? {}),
    role: {
      arn: text(json.iam_role),
      sessionName: text(json.iam_assume_role_session_name),
      seconds: Number(text(json.iam_assume_role_duration)),
      token: text(json.iam_web_identity_token),
    },
    files: [...files],
    logged: new Set(logOf(stderr).map(({ level }) => level)),
  };
}
