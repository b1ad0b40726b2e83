import { fromUtf8 } from "../core/bytes.ts";
import { about, configError, hasCode } from "../core/errors.ts";
import { type Concern, Stopped } from "../core/findings.ts";
import type { TargetCall } from "../engine/engine.ts";
import { hasOldGroup } from "../format/key-group.ts";
import { type Plaintext, recognise } from "../format/recognise.ts";
import { type StateSummary, summariseState } from "../format/state-summary.ts";
import { originConcerns } from "../inventory/origin.ts";
import { type Decrypted, decrypt, likeliestCause, storedBytes } from "../inventory/read.ts";
import type { Claim, StateRef } from "../inventory/reference.ts";
import { readDeclarations } from "../review/declarations.ts";
import type { Masking } from "../review/masking/masker.ts";
import { type BarePlan, maskedPlan, maskStates } from "../review/masking/masking.ts";
import type { State } from "../review/model.ts";
import { type JudgedJson, type PlanJson, planJsonOf, stateJsonOf } from "../review/plan-json.ts";
import { hasChanges, type PlanSummary, summarisePlan } from "../review/plan-summary.ts";
import { readPlan } from "../review/read-plan.ts";
import { readState } from "../review/read-state.ts";
import type { Schemas } from "../review/schemas/schemas.ts";
import { listValues, type StateDifference } from "../review/state-diff.ts";

export interface ReviewCall extends TargetCall {
  /** Give values too, with the sensitive ones masked. */
  readonly values?: boolean | undefined;
  /** Give values, and mask only what feeds the key. */
  readonly showSensitive?: boolean | undefined;
  readonly matches?: Masking["matches"];
  schemas(): Promise<Schemas>;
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
    if (kind === "plan")
      return {
        ...base,
        kind,
        ...summarisePlan(maskedPlan(await barePlan(ref, file, call), file.masking).plan, withValues),
      };
    const summary = {
      ...base,
      kind,
      serial: serial === undefined ? null : Number(serial),
      lineage,
      ...summariseState(bytes),
    };
    if (!withValues) return summary;
    const { changes, outputs } = listValues(maskStates([await bareState(file, call)], file.masking)[0]);
    return { ...summary, values: { changes, outputs } };
  });
}

/** `outcome` is a plan's. */
export function planJson(
  ref: StateRef,
  call: ReviewCall,
): Promise<PlanJson & { readonly outcome?: Pick<PlanSummary, "errored" | "hasChanges"> }> {
  return reviewing(ref, call, async (file) => {
    const judged = ({ result, concerns }: JudgedJson): PlanJson => {
      call.judge(ref, concerns);
      return result;
    };
    if (file.plaintext.kind !== "plan") {
      const state = await bareState(file, call);
      return judged(stateJsonOf(state, maskStates([state], file.masking)[0]));
    }
    const bare = await barePlan(ref, file, call);
    const outcome = { errored: bare.plan.errored, hasChanges: hasChanges(bare.plan) };
    return { ...judged(await planJsonOf(file.plaintext.bytes, bare.plan, maskedPlan(bare, file.masking))), outcome };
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
    // A finding names its file already.
    throw error instanceof Stopped ? error : about(ref.label, await causeOf(ref, error));
  }
}

/** Outside a root module, the usual advice to write an encryption block would mislead. */
async function causeOf(ref: StateRef, error: unknown): Promise<unknown> {
  const { deployment } = ref.claim;
  if (!hasCode(error, "config") || deployment.inputs.declared || deployment.folder.mentions())
    return likeliestCause(ref, error);
  const engine = await deployment.keys(ref.claim.workspace).catch(() => undefined);
  if (!engine?.settings.absent) return error;
  return configError(
    "no root module is known for it, so its key is unknown",
    "choose its module with -C, name it or its folder after the module, or give --passphrase-env or --config. A module that may have been downloaded counts only once git tracks it",
  );
}

export async function maskingFor(claim: Claim, opened: Partial<Decrypted>, call: ReviewCall): Promise<Masking> {
  const passphrases = await passphrasesOf(claim, opened);
  return { showSensitive: call.showSensitive === true, matches: call.matches, passphrases };
}

/** The one that opened a file, and those of its key group, whichever member opened it. */
export async function passphrasesOf(
  { deployment }: Claim,
  { passphrase, workspace, metaKey }: Partial<Decrypted>,
): Promise<string[]> {
  const engine = metaKey && (await deployment.keys(workspace ?? deployment.inputs.workspace).catch(() => undefined));
  const secrets = [passphrase ?? [], engine ? await engine.groupPassphrases() : []].flat();
  return secrets.map((each) => fromUtf8(each.reveal()));
}

export async function bareState({ plaintext }: Reviewed, call: ReviewCall): Promise<State> {
  return readState(plaintext.bytes, (await call.schemas()).forState);
}

export async function barePlan(
  { claim }: StateRef,
  { plaintext: { bytes } }: Reviewed,
  call: ReviewCall,
): Promise<BarePlan> {
  const plan = readPlan(bytes, await call.schemas());
  // A plaintext plan is shown in any folder. If the block there cannot be read, every variable stays masked.
  const encryption = await claim.deployment.root
    .encryptionBodies()
    .catch((error) => (hasCode(error, "config", "io", "limit") ? undefined : Promise.reject(error)));
  return { plan, declarations: encryption && (await readDeclarations(bytes, encryption)) };
}
