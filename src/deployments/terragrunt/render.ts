import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";

export type Json = Readonly<Record<string, unknown>>;

/** What `terragrunt render` says of a unit's structure. None of it decides a key or a backend. It holds secrets. */
export interface Rendered {
  readonly remoteState: Json | undefined;
  readonly terraform: Json;
  /** Its `terraform_binary` and `terraform_version_constraint`, or empty strings. */
  readonly binary: string;
  readonly versionLimit: string;
  readonly dependencies: readonly Json[];
  /** The files that it was put together from. */
  readonly files: readonly string[];
}

export const PLAIN_RENDER = ["render", "--json", "--all=false", "--write=false", "--out="];
export const RENDER = [...PLAIN_RENDER, "--with-metadata"];

export function readRendered(stdout: Uint8Array | undefined): Rendered {
  const json = stdout && decodeJson(stdout);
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
  const each = (fields: unknown): unknown[] => Object.values(record(fields) ?? {}).map(unwrap);
  for (const part of [json.locals, json.inputs, json.generate]) each(part);
  return {
    remoteState: record(unwrap(json.remote_state)),
    terraform: record(unwrap(json.terraform)) ?? {},
    binary: String(unwrap(json.terraform_binary) ?? ""),
    versionLimit: String(unwrap(json.terraform_version_constraint) ?? ""),
    dependencies: each(json.dependency).filter(isRecord),
    files: [...files],
  };
}

/** Whether an `exclude` block keeps every command from running. Only a plain render shows that block. */
export function isSwitchedOff(stdout: Uint8Array | undefined): boolean {
  const json = stdout && decodeJson(stdout);
  const exclude = isRecord(json) && isRecord(json.exclude) ? json.exclude : {};
  return exclude.if === true && exclude.no_run === true && /\b(all|apply)/.test(String(exclude.actions));
}
