import { refusal } from "../../core/errors.ts";
import { isUnencrypted, type TargetName } from "../../core/settings.ts";
import { workspaceToWrite } from "../../deployments/workspace-keys.ts";
import { alreadyEncrypted, type Engine, isCurrent } from "../../engine/engine.ts";
import { claimedKind, isEmpty, type Plaintext } from "../../format/recognise.ts";
import { isMidRewrite, versionDoubt } from "../../inventory/read.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import type { WriteCall } from "../../transaction/intent.ts";
import { OtherWorkspace } from "../../transaction/rules/new-key.ts";
import { type Transaction, transact } from "../../transaction/transaction.ts";

// What each rewriting command wants of one file. The rules about writing it are the transaction's.

export const OUTCOMES = [
  "encrypted",
  "rekeyed",
  "decrypted",
  "repaired",
  "current",
  "empty",
  "skipped",
  "failed",
] as const;
export type Outcome = (typeof OUTCOMES)[number];

export interface StepCall extends WriteCall {
  readonly fromPlaintext?: boolean | undefined;
  readonly toPlaintext?: boolean | undefined;
}

export interface Done {
  readonly outcome: Outcome;
  readonly kind?: Plaintext["kind"] | undefined;
  readonly workspace?: string | undefined;
  /** The methods before and after. */
  readonly from?: string | undefined;
  readonly to?: string | undefined;
  readonly notes?: readonly string[];
  /** Signs that its own `tofu` may not open it. */
  readonly warnings?: readonly string[];
}

export type Step = (ref: StateRef, transaction: Transaction, call: StepCall) => Promise<Done>;

export async function rewriteFile(ref: StateRef, step: Step, call: StepCall): Promise<Done> {
  // Only a real lock repairs a file, and until then nothing can be said of it.
  if (call.dryRun && !ref.slot?.refusal && (await isMidRewrite(ref)))
    return { outcome: "repaired", notes: ["a rewrite was interrupted, and a real run will repair it"] };
  return transact(ref, call, async (transaction) => {
    const done = await step(ref, transaction, call);
    return { ...done, notes: [...transaction.notes, ...(done.notes ?? [])] };
  });
}

export const migrateFile: Step = (ref, transaction, call) => toPrimary(ref, transaction, call, false);
export const rotateFile: Step = (ref, transaction, call) => toPrimary(ref, transaction, call, true);

export const encryptFile: Step = async (_, transaction, call) => {
  const passed = otherTarget(transaction, call);
  if (passed) throw refusal(passed, "give the --target that fits this file");
  if (transaction.file().kind === "envelope") throw alreadyEncrypted();
  return write(transaction, "seal");
};

export const decryptFile: Step = async (ref, transaction, call) => {
  const passed = otherTarget(transaction, call);
  if (passed) throw refusal(passed, "give the --target that fits this file");
  const { plaintext, decrypted } = await transaction.open();
  if (!decrypted) return { outcome: "current", kind: plaintext.kind, notes: ["it is plaintext already"] };
  if (isOtherWorkspace(ref, decrypted.workspace))
    throw refusal("it has another workspace's key", "give the --workspace that fits this file");
  return write(transaction, "decrypt");
};

/** With `renew`, a file that is under the primary method gets a fresh key too. */
async function toPrimary(ref: StateRef, transaction: Transaction, call: StepCall, renew: boolean): Promise<Done> {
  if (transaction.stored && isEmpty(transaction.stored)) return { outcome: "empty" };
  const { claim } = ref;
  const file = transaction.file();
  const passed = otherTarget(transaction, call);
  if (passed) return { outcome: "skipped", kind: claimedKind(file), notes: [passed] };
  if (renew && file.kind === "envelope" && !call.toPlaintext) transaction.expectNewKey();

  const { plaintext, decrypted } = await transaction.open();
  const name = call.target ?? plaintext.kind;
  const from = decrypted?.method;
  const workspace = decrypted ? decrypted.workspace : (claim.workspace ?? claim.deployment.inputs.workspace);
  const stays = (outcome: Outcome, ...notes: string[]): Done => ({
    outcome,
    kind: plaintext.kind,
    workspace,
    from,
    to: from,
    notes,
  });
  if (decrypted && isOtherWorkspace(ref, workspace)) return stays("skipped", "it has another workspace's key");

  // A root module with no encryption block reads plaintext and nothing else.
  if (call.toPlaintext && (await claim.deployment.keys(workspace)).settings.absent)
    return decrypted ? write(transaction, "decrypt") : stays("current");
  const engine = decrypted?.engine ?? (await claim.deployment.keys(await workspaceToWrite(claim, name, call)));
  const [primary] = (await engine.requireTarget(name)).methods;
  if (isUnencrypted(primary)) {
    if (!decrypted)
      return { ...stays("current", `it stays plaintext, as ${primary.address} is primary`), to: primary.address };
    if (call.toPlaintext) return write(transaction, "decrypt");
    throw refusal(
      `the primary method for ${name} is unencrypted, so this would decrypt it`,
      "pass --to-plaintext if you mean that",
    );
  }
  if (call.toPlaintext) {
    const reason = `--to-plaintext does not apply: the primary method for ${name} is ${primary.address}, which encrypts`;
    if (await hasPlainTarget(engine)) return stays("skipped", reason);
    throw refusal(
      reason,
      "make an unencrypted method the primary one, with this one as its fallback (docs/migration.md)",
    );
  }
  if (decrypted && !renew && isCurrent(decrypted) && !file.savedAs) {
    const weak = decrypted.weakness ? [`it has ${decrypted.weakness}; rotate renews it`] : [];
    const unchecked = (decrypted.group?.unchecked ?? []).map((name) => `the member ${name} could not be asked`);
    return stays("current", ...weak, ...unchecked, ...versionDoubt(claim, decrypted));
  }
  if (!decrypted && !call.fromPlaintext) await engine.open(file, call);

  try {
    const done = await write(transaction, "seal");
    const strands = !pathOf(ref) && (decrypted ? decrypted.usedOther : call.fromPlaintext);
    return { ...done, notes: strands ? ["every job that reads it needs OpenTofu and the new encryption block"] : [] };
  } catch (error) {
    if (!(error instanceof OtherWorkspace) || !claim.deployment.inputs.workspace) throw error;
    return { ...stays("skipped", error.message), workspace: error.workspace };
  }
}

async function write(transaction: Transaction, kind: "seal" | "decrypt"): Promise<Done> {
  const { plaintext, decrypted } = await transaction.open();
  const { method, workspace, warnings, commit } = await transaction.prepare({ kind });
  await commit(plaintext);
  const outcome = kind === "decrypt" ? "decrypted" : decrypted ? "rekeyed" : "encrypted";
  return { outcome, kind: plaintext.kind, workspace, from: decrypted?.method, to: method, warnings };
}

/** Why `--target` does not select this file, if it does not. */
function otherTarget(transaction: Transaction, { target }: StepCall): string | undefined {
  const kind = claimedKind(transaction.file());
  return target && (target === "plan") !== (kind === "plan") ? `it is a ${kind}, and --target is ${target}` : undefined;
}

function isOtherWorkspace({ claim }: StateRef, workspace: string | undefined): boolean {
  const wanted = claim.deployment.inputs.workspace;
  return wanted !== undefined && workspace !== wanted;
}

/** A team may go back to plaintext for its states, and keep its plans encrypted. */
async function hasPlainTarget({ settings }: Engine): Promise<boolean> {
  const names: TargetName[] = ["state", "plan"];
  const targets = await Promise.all(names.map((name) => settings.target(name)));
  return targets.some((target) => target && isUnencrypted(target.methods[0]));
}
