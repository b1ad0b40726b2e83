import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { about, hasCode, TofucryptError } from "../core/errors.ts";
import { LARGE_BYTES } from "../core/in-pieces.ts";
import { once } from "../core/memo.ts";
import { factsOf } from "../core/paths.ts";
import type { Call, PluginContext } from "../core/plugins.ts";
import { type InWorkspace, openInWorkspace, type Placed } from "../deployments/workspace-keys.ts";
import type { Opened, TargetCall } from "../engine/engine.ts";
import type { Envelope } from "../format/envelope.ts";
import { claimedGroups, RECOVERY } from "../format/key-group.ts";
import { type Recognised, recognise, recogniseInPlace } from "../format/recognise.ts";
import { midRewrite } from "../stores/local/overwrite.ts";
import { changedMeanwhile } from "../stores/lock-info.ts";
import { type Claim, isOurCopy, pathOf, type StateRef } from "./reference.ts";
import { openWithKey } from "./try-key.ts";

const DIGEST_PAUSE_MS = 1000;

/** It has no engine when the recovery key opened it, or a passphrase flag as a member of its key group. */
export type Decrypted = Opened & Pick<InWorkspace, "workspace"> & Partial<InWorkspace> & { readonly isAsMember?: true };

/**
 * Opens a file with the keys of its claim. Plaintext passes only where OpenTofu would let it, and an archive copy never
 * passes for a state in use.
 */
export async function decrypt(claim: Standing, file: Recognised, call: TargetCall): Promise<Decrypted> {
  if (file.kind === "envelope") return openEnvelope(claim, file, forPlace(claim, call));
  const workspace = claim.workspace ?? claim.deployment.inputs.workspace;
  const engine = await claim.deployment.keys(workspace);
  return { ...(await engine.open(file, call)), engine: claim.deployment.keysLater(workspace), workspace };
}

/** Which archive copies may be opened by a call that only judges or re-keys the file. */
export function copiesAt(ref: StateRef): TargetCall["copies"] {
  return isOurCopy(ref) ? "kept" : "any";
}

type Standing = Placed & Partial<Pick<Claim, "live" | "mayBeLive" | "basis">>;

function forPlace({ live, mayBeLive, basis }: Standing, call: TargetCall): TargetCall {
  return { ...call, byType: basis === "url", copies: (live ?? mayBeLive) ? undefined : call.copies };
}

/** A passphrase flag needs no group file, where the passphrase is that of a member. */
async function asMember(claim: Placed, file: Envelope, call: TargetCall, error: unknown): Promise<Decrypted> {
  const { deployment, workspace } = claim;
  if (!deployment.inputs.passphrase || !hasCode(error, "wrong-key") || claimedGroups(file.meta).length === 0)
    throw error;
  const engine = await deployment.keys(workspace);
  const method = await engine.setup.method((await engine.requireTarget("state")).methods[0]);
  const context = deployment.runtime.context(deployment.folder.path);
  const opened = await openWithKey({ method, context }, file, call);
  if (!opened) throw error;
  return { ...opened, workspace, isAsMember: true };
}

/** A recovery key that was given comes first, so that nobody waits for a lost service. To judge a file, it comes last. */
async function openEnvelope(claim: Placed, file: Envelope, call: TargetCall): Promise<Decrypted> {
  const configured = (): Promise<Decrypted> =>
    openInWorkspace(claim, call, (engine) => engine.open(file, call)).catch((error) =>
      asMember(claim, file, call, error),
    );
  const members = claimedGroups(file.meta).flatMap((group) => group.members);
  const recoveries = members.filter(({ type }) => type === RECOVERY).length;
  const context = await recoveryContext(claim, recoveries > 0);
  // Where the configuration's key group has tried the file, its error already explains the failure.
  const needsRecovery = (error: unknown): error is TofucryptError =>
    recoveries > 0 &&
    (hasCode(error, "config", "missing-variable", "io") ||
      (recoveries === members.length && hasCode(error, "wrong-key")));
  if (!context.recoveryKey) {
    return configured().catch((error) => {
      if (!needsRecovery(error)) throw error;
      const hint = "give the file's recovery key with --recovery-key";
      if (recoveries === members.length)
        throw new TofucryptError("wrong-key", "only a recovery key opens it", { hint });
      throw new TofucryptError(error.code, error.message, {
        details: error.details,
        hint: `${error.hint};\nor ${hint}`,
      });
    });
  }
  const recovered = async (): Promise<Decrypted> => {
    const { openByRecovery } = await import("../groups/recovery.ts");
    return { ...(await openByRecovery(file, context, call)), workspace: claim.workspace };
  };
  const errors = new Map<unknown, TofucryptError>();
  for (const attempt of call.everyMember ? [configured, recovered] : [recovered, configured]) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
      errors.set(attempt, error);
    }
  }
  throw errors.get(needsRecovery(errors.get(configured)) ? recovered : configured);
}

/** Adds the recovery key of TOFUCRYPT_RECOVERY_KEY_FILE, but only where there is no configuration at all. */
async function recoveryContext({ deployment, workspace }: Placed, isOfUse: boolean): Promise<PluginContext> {
  const context = deployment.runtime.context(deployment.folder.path);
  if (context.recoveryKey || !isOfUse) return context;
  const engine = await deployment.keys(workspace).catch(() => undefined);
  return engine?.settings.absent ? { ...context, recoveryKey: await context.standbyRecoveryKey?.() } : context;
}

/** Where the run has a minimum key version that this file's key cannot be held against, a remark that says so. */
export function versionDoubt(
  { deployment }: Placed,
  { keyName, isOutdated }: Pick<Opened, "keyName" | "isOutdated">,
): string[] {
  if (deployment.site.minKeyVersion === undefined || !keyName || isOutdated !== undefined) return [];
  return [`${keyName.id} has no version that --min-key-version can be compared with`];
}

/** Reads and decrypts one file, without its lock. By default a copy opens only in its place. Errors begin with its label. */
export async function readDecrypted(ref: StateRef, call: TargetCall): Promise<Decrypted> {
  try {
    const copies = call.copies ?? (isOurCopy(ref) ? "states" : undefined);
    return await decrypt(ref.claim, (await readToOpen(ref, call)).file(), { ...call, copies });
  } catch (error) {
    throw about(ref.label, await likeliestCause(ref, error));
  }
}

/** The error to report for a file that did not open. With a journal beside it, it needs a repair, and not another key. */
export async function likeliestCause(ref: StateRef, error: unknown): Promise<unknown> {
  return hasCode(error, "malformed", "wrong-key") && (await isMidRewrite(ref)) ? midRewrite() : error;
}

/** The authentic bytes in a file, whatever they are. Errors begin with its label. */
export async function readRaw(ref: StateRef, call: TargetCall): Promise<Uint8Array> {
  try {
    const file = recognise(await storedBytes(ref, call));
    if (file.kind !== "envelope") return (await decrypt(ref.claim, file, call)).plaintext.bytes;
    const opened = await openInWorkspace(ref.claim, call, async (engine) => ({
      bytes: await engine.openRaw(file, forPlace(ref.claim, { ...call, copies: "any" })),
      usedFallback: false,
    }));
    return opened.bytes;
  } catch (error) {
    throw about(ref.label, await likeliestCause(ref, error));
  }
}

/** What a read gave. */
export interface Stored {
  /** Undefined when there is no such state. */
  readonly bytes: Uint8Array | undefined;
  /** What the bytes are, found without a key. Throws "io" if there are none, and "malformed" if they are damaged. */
  file(): Recognised;
}

export function storedAs(bytes: Uint8Array | undefined, identify = recognise): Stored {
  return {
    bytes,
    file: once(() => {
      if (!bytes) throw noSuchState();
      return identify(bytes);
    }),
  };
}

/**
 * Opening a large envelope from this overwrites its `bytes`. A file on this machine is cheaper to read again, should a
 * second key be tried, than to hold twice.
 */
export async function readToOpen(ref: StateRef, call: Call): Promise<Stored> {
  const path = pathOf(ref);
  const before = path && factsOf(path);
  const bytes = await ref.read(call);
  if (!path || !before || before.kind !== "file" || !bytes || bytes.length < LARGE_BYTES) return storedAs(bytes);
  const reread = async (): Promise<Uint8Array> => {
    const again = await storedBytes(ref, call);
    if (!isDeepStrictEqual(factsOf(path), before)) throw changedMeanwhile();
    return again;
  };
  return storedAs(bytes, (file) => recogniseInPlace(file, reread));
}

/** Whether the digest beside a state in use contradicts it. A running `tofu` writes the two one after the other. */
export async function hasWrongDigest({ slot, claim }: StateRef, bytes: Uint8Array, call: Call): Promise<boolean> {
  if (!slot?.store.digestMatches || claim.live === false) return false;
  const { store, name } = slot;
  if (await store.digestMatches?.(name, bytes, call)) return false;
  await sleep(DIGEST_PAUSE_MS, undefined, { signal: call.signal });
  const now = await store.read(name, call);
  return now !== undefined && !(await store.digestMatches?.(name, now, call));
}

export async function storedBytes(ref: Pick<StateRef, "read">, call: Call): Promise<Uint8Array> {
  const stored = await ref.read(call);
  if (!stored) throw noSuchState();
  return stored;
}

/** Whether a write to it was cut off, or is under way. */
export async function isMidRewrite({ slot }: StateRef): Promise<boolean> {
  return Boolean(await slot?.store.interrupted?.(slot.name));
}

export function noSuchState(): TofucryptError {
  return new TofucryptError("io", "cannot read it: no such file or state", {
    hint: "check the location and the workspace; relative paths start at the working folder",
  });
}
