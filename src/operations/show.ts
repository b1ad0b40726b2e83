import { fromUtf8 } from "../core/bytes.ts";
import { about, hasCode } from "../core/errors.ts";
import type { Concern } from "../core/findings.ts";
import type { TargetCall } from "../engine/engine.ts";
import { hasOldGroup } from "../format/key-group.ts";
import { type Plaintext, recognise } from "../format/recognise.ts";
import { type StateSummary, summariseState } from "../format/state-summary.ts";
import { originConcerns } from "../inventory/origin.ts";
import { type Decrypted, decrypt, likeliestCause, storedBytes } from "../inventory/read.ts";
import type { Claim, StateRef } from "../inventory/reference.ts";
import { readDeclarations } from "../review/declarations.ts";
import { type Masking, maskPlan, maskStates } from "../review/masking.ts";
import type { Plan, State } from "../review/model.ts";
import { type PlanJson, planJsonOf, stateJsonOf } from "../review/plan-json.ts";
import { hasChanges, type PlanSummary, summarisePlan } from "../review/plan-summary.ts";
import { readPlan } from "../review/read-plan.ts";
import { readState } from "../review/read-state.ts";
import { listValues, type StateDifference } from "../review/state-diff.ts";

export interface ReviewCall extends TargetCall {
  /** Give values too, with the sensitive ones masked. */
  readonly values?: boolean | undefined;
  /** Give values, and mask only what feeds the key. */
  readonly showSensitive?: boolean | undefined;
  /** Hears what speaks against trusting a file, before anything of it is given out. It ends the call by throwing. */
  judge(ref: StateRef, concerns: readonly Concern[]): void;
}

export type Summary = { readonly location: string; readonly encrypted: boolean } & (
  | ({ readonly kind: "plan" } & PlanSummary)
  | ({
      readonly kind: "state";
      readonly serial: number | null;
      readonly lineage: string | null;
      /** Only where values were asked for: all that it holds, as its difference from an empty state. */
      readonly values?: Pick<StateDifference, "changes" | "outputs">;
    } & StateSummary)
);

export interface Reviewed {
  readonly plaintext: Plaintext;
  readonly encrypted: boolean;
  readonly masking: Masking;
}

const OLD_GROUP_PLAN: Concern = {
  code: "old-format",
  message: "its key group has version 1, in which one plan can show other contents to another member",
  hint: "upgrade tofucrypt where plans are made, and plan again",
};

/** What a plan will do, or what a state holds. */
export function summarise(ref: StateRef, call: ReviewCall): Promise<Summary> {
  return reviewing(ref, call, async (file) => {
    const withValues = Boolean(call.values || call.showSensitive);
    const { kind, bytes, serial, lineage = null } = file.plaintext;
    const base = { location: ref.label, encrypted: file.encrypted };
    if (kind === "plan") return { ...base, kind, ...summarisePlan(await maskedPlan(ref, file), withValues) };
    const summary = {
      ...base,
      kind,
      serial: serial === undefined ? null : Number(serial),
      lineage,
      ...summariseState(bytes),
    };
    if (!withValues) return summary;
    const { changes, outputs } = listValues(maskedState(file));
    return { ...summary, values: { changes, outputs } };
  });
}

/** `outcome` is a plan's. */
export function planJson(
  ref: StateRef,
  call: ReviewCall,
): Promise<PlanJson & { readonly outcome?: Pick<PlanSummary, "errored" | "hasChanges"> }> {
  return reviewing(ref, call, async (file) => {
    if (file.plaintext.kind !== "plan") return stateJsonOf(maskedState(file));
    const plan = await maskedPlan(ref, file);
    return { ...planJsonOf(plan), outcome: { errored: plan.errored, hasChanges: hasChanges(plan) } };
  });
}

/** Opens a file and looks at it. Plaintext needs no configuration. Errors begin with the file's label. */
export async function reviewing<T>(
  ref: StateRef,
  call: ReviewCall,
  look: (file: Reviewed) => Promise<T> | T,
): Promise<T> {
  try {
    const file = recognise(await storedBytes(ref, call));
    const opened =
      file.kind === "envelope" ? await decrypt(ref.claim, file, { ...call, copies: "states" }) : { plaintext: file };
    const isOldGroupPlan = file.kind === "envelope" && opened.plaintext.kind === "plan" && hasOldGroup(file.meta);
    call.judge(ref, [...(isOldGroupPlan ? [OLD_GROUP_PLAN] : []), ...originConcerns(opened.plaintext.origin)]);
    return await look({
      plaintext: opened.plaintext,
      encrypted: file.kind === "envelope",
      masking: await maskingFor(ref.claim, opened, call),
    });
  } catch (error) {
    throw about(ref.label, await likeliestCause(ref, error));
  }
}

/** A key group's passphrases are masked too, whichever key opened the file. */
export async function maskingFor(
  { deployment }: Claim,
  { passphrase, workspace, metaKey }: Partial<Decrypted>,
  call: ReviewCall,
): Promise<Masking> {
  const engine = metaKey && (await deployment.keys(workspace ?? deployment.inputs.workspace).catch(() => undefined));
  const secrets = [passphrase ?? [], engine ? await engine.groupPassphrases() : []].flat();
  return { showSensitive: call.showSensitive === true, passphrases: secrets.map((each) => fromUtf8(each.reveal())) };
}

function maskedState({ plaintext, masking }: Reviewed): State {
  return maskStates([readState(plaintext.bytes)], masking)[0];
}

async function maskedPlan({ claim }: StateRef, { plaintext: { bytes }, masking }: Reviewed): Promise<Plan> {
  const plan = readPlan(bytes);
  // A plaintext plan is shown in any folder. If the block there cannot be read, every variable stays masked.
  const encryption = await claim.deployment.root
    .encryptionBodies()
    .catch((error) => (hasCode(error, "config", "io", "limit") ? undefined : Promise.reject(error)));
  return maskPlan(plan, encryption && (await readDeclarations(bytes, encryption)), masking);
}
