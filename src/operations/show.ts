import { about } from "../core/errors.ts";
import type { TargetCall } from "../engine/engine.ts";
import { type PlanSummary, summarisePlan } from "../format/plan-summary.ts";
import { recognise } from "../format/recognise.ts";
import { type StateSummary, summariseState } from "../format/state-summary.ts";
import { decrypt, storedBytes } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";

export type Summary = { readonly location: string; readonly encrypted: boolean } & (
  | ({ readonly kind: "plan" } & PlanSummary)
  | ({ readonly kind: "state"; readonly serial: number | null; readonly lineage: string | null } & StateSummary)
);

/** The names in a state or plan, and none of its values. Plaintext needs no configuration. */
export async function summarise(ref: StateRef, call: TargetCall): Promise<Summary> {
  try {
    const file = recognise(await storedBytes(ref, call));
    const {
      kind,
      bytes,
      serial,
      lineage = null,
    } = file.kind === "envelope" ? (await decrypt(ref.claim, file, call)).plaintext : file;
    const base = { location: ref.label, encrypted: file.kind === "envelope" };
    if (kind === "plan") return { ...base, kind, ...summarisePlan(bytes) };
    return { ...base, kind, serial: serial === undefined ? null : Number(serial), lineage, ...summariseState(bytes) };
  } catch (error) {
    throw about(ref.label, error);
  }
}
