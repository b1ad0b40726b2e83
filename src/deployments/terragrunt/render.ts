import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import type { UnitFiles } from "../inputs.ts";

export type Json = Readonly<Record<string, unknown>>;

/** What `terragrunt render` says of a unit's structure. None of it decides a key or a backend. It holds secrets. */
export interface Rendered extends Omit<UnitFiles, "encryptsIn"> {
  readonly remoteState: Json | undefined;
  readonly terraform: Json;
  /** Its `terraform_binary` and `terraform_version_constraint`, or empty strings. */
  readonly binary: string;
  readonly versionLimit: string;
  readonly dependencies: readonly Json[];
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
  const record = (value: unknown): Json | undefined => (isRecord(value) ? value : undefined);
  const fileOf = (field: unknown) => record(record(field)?.metadata)?.found_in_file as string | undefined;
  const unwrap = (field: unknown): unknown => {
    const file = fileOf(field);
    if (file) files.add(file);
    return record(field)?.value;
  };
  const each = (fields: unknown): unknown[] => Object.values(record(fields) ?? {}).map(unwrap);
  for (const part of [json.locals, json.inputs]) each(part);
  return {
    generates: Object.entries(record(json.generate) ?? {}).flatMap(([name, field]) => {
      const { path, contents, disable } = record(unwrap(field)) ?? {};
      return disable ? [] : { name, path: String(path), contents: String(contents), file: fileOf(field) ?? "" };
    }),
    remoteStateFile: fileOf(json.remote_state),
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
