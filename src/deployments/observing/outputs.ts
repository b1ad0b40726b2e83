import { hclLiteral } from "../../config/literal.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import type { TofuAnswer } from "../../core/stand-in.ts";
import { membersOf } from "../../format/members.ts";
import { isEmpty, recognise } from "../../format/recognise.ts";
import type { Deployment } from "../deployment.ts";

// A wrapper may ask for another state's outputs before it plans. We read them as `tofu output` would, with the run's
// old keys too, since that state may be one that is about to be re-keyed.

export interface Outputs {
  /** As `tofu output -json` prints them. */
  readonly json: string;
  /** Why `tofu` would print none. Those of a plaintext state are still in `json`. */
  readonly problem?: TofucryptError | undefined;
}

export async function outputsOf(deployment: Deployment): Promise<Outputs> {
  const { backend, site } = deployment;
  let json = "{}";
  const take = (state: Uint8Array): void => {
    const outputs = membersOf(state).get("outputs");
    if (outputs) json = fromUtf8(outputs);
  };
  try {
    if (site.localOnly && (await backend.type()) !== "local")
      throw refusal("its backend was left out", "run without --local");
    const [store, workspace] = [await backend.store(), await deployment.workspace()];
    const stored = await store.read(store.stateOf(workspace), site);
    if (!stored || isEmpty(stored)) return { json };
    const file = recognise(stored);
    if (file.kind === "state") take(file.bytes);
    if (file.kind !== "state" || !site.fromPlaintext)
      take(
        (await (await deployment.keys(workspace)).open(file, { target: "state", signal: site.signal })).plaintext.bytes,
      );
    return { json };
  } catch (problem) {
    if (problem instanceof TofucryptError) return { json, problem };
    throw problem;
  }
}

export function valuesIn(json: string): Record<string, unknown> {
  const entries = Object.entries(decodeJson(json) ?? {});
  return Object.fromEntries(entries.map(([name, entry]) => [name, isRecord(entry) ? entry.value : null]));
}

export function jsonOf(values: Readonly<Record<string, unknown>>): string {
  const entries = Object.entries(values).map(([name, value]) => [name, { value, type: typeOf(value) }]);
  return JSON.stringify(Object.fromEntries(entries));
}

function typeOf(value: unknown): unknown {
  if (Array.isArray(value)) return ["tuple", value.map(typeOf)];
  if (isRecord(value))
    return ["object", Object.fromEntries(Object.entries(value).map(([name, item]) => [name, typeOf(item)]))];
  return typeof value === "boolean" ? "bool" : typeof value === "number" ? "number" : "string";
}

/** What `tofu output` prints with these flags and operands. */
export function printed(json: string, flags: readonly string[], name: string | undefined): TofuAnswer {
  const values = valuesIn(json);
  const has = (flag: string): boolean => flags.includes(flag);
  if (name === undefined) {
    const lines = Object.entries(values).map(([each, value]) => `${each} = ${hclLiteral(value)}\n`);
    return { status: 0, stdout: has("json") ? `${json}\n` : lines.join("") };
  }
  if (!Object.hasOwn(values, name)) return { status: 1, stderr: "Error: Output not found\n" };
  const value = values[name];
  if (has("raw")) return { status: 0, stdout: String(value) };
  return { status: 0, stdout: `${has("json") ? JSON.stringify(value) : hclLiteral(value)}\n` };
}
