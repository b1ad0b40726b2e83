import { refusal } from "../../core/errors.ts";
import { asNote, type Concern } from "../../core/findings.ts";
import { isPublished } from "../../core/published.ts";
import { isUnencrypted, type TargetName } from "../../core/settings.ts";
import { leftToTerraform } from "../../deployments/acceptance.ts";
import { workspaceToWrite } from "../../deployments/workspace-keys.ts";
import { alreadyEncrypted, type Engine, isCurrent } from "../../engine/engine.ts";
import { ownPassphraseWarning, stalePlanWarning } from "../../engine/plan-secrets.ts";
import type { Origin } from "../../format/archive-copy.ts";
import { claimedKind, isEmpty, type Plaintext } from "../../format/recognise.ts";
import { oldFormat, originConcerns, upgradedOrigin } from "../../inventory/origin.ts";
import { isContestedAndVacant } from "../../inventory/owning/rivals.ts";
import { versionDoubt } from "../../inventory/read.ts";
import { isOurCopy, type StateRef } from "../../inventory/reference.ts";
import { plaintextConcerns } from "../checks/plaintext.ts";
import { isSameSecret } from "../checks/renewal.ts";
import { wouldFail } from "../checks/tofu.ts";
import { providerConcerns } from "../checks/way-back.ts";
import type { Found } from "../contents.ts";
import type { Entry, Goal, RunView } from "../goal.ts";
import { chooseKey, type EarlyKey, type Key, OtherWorkspace, startKey } from "../key.ts";
import type { Draft } from "../worklist.ts";

// The goals that store the same content again: under another key, or as plaintext.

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

export interface Direction {
  /** Also encrypt plaintext that the configuration does not allow. */
  readonly fromPlaintext?: boolean | undefined;
  /** Decrypt where the primary method is unencrypted, or there is no block. */
  readonly toPlaintext?: boolean | undefined;
}

interface Opened {
  readonly found: Found;
  readonly plaintext: Plaintext;
}

type Rewrite = (entry: Entry, run: RunView) => Promise<Draft<Outcome>>;

/** Every file comes under the primary method. With `renew`, one that is there already gets a fresh key too. */
export function toPrimary(direction: Direction, renew: boolean): Goal<Outcome> {
  return goalOf(async (entry, run) => {
    const { ref, stored } = entry;
    // A running `tofu` empties a local state before it writes it.
    if (stored.bytes && isEmpty(stored.bytes))
      return { ...stays(undefined, "empty"), needsConfirming: ref.slot?.store.onDisk === true };
    if (stored.bytes && (await isContestedAndVacant(ref, stored.bytes, run.owners))) return stays(undefined, "empty");
    const passed = otherTarget(entry, run);
    const file = stored.file();
    const skipped = { op: "none", outcome: "skipped", kind: claimedKind(file) } as const;
    if (passed) return { found: undefined, actions: [skipped], concerns: [leftAsIs(passed)] };
    if (!ref.claim.live && isPublished(file)) return { found: undefined, actions: [skipped], concerns: [] };
    const isRenewed = renew && file.kind === "envelope" && !direction.toPlaintext;
    const early = isRenewed ? startKey(ref.claim, file, run.call) : undefined;
    // Waiting for the early key makes the limit on files at once a limit on derivations too.
    return towardsPrimary(entry, run, { ...direction, renew, early }).finally(() => early);
  });
}

export const encryptInPlace: Goal<Outcome> = goalOf(async (entry, run) => {
  requireTarget(entry, run);
  if (entry.stored.file().kind === "envelope") throw alreadyEncrypted();
  return sealed(entry, await opened(entry), run);
});

export const decryptInPlace: Goal<Outcome> = goalOf(async (entry, run) => {
  requireTarget(entry, run);
  const current = await opened(entry);
  const { found } = current;
  if (!found.opened) return stays(found, "current", leftAsIs("it is plaintext already"));
  if (isOtherWorkspace(entry.ref, found.opened.workspace))
    throw refusal("it has another workspace's key", "give the --workspace that fits this file");
  return decrypted(entry, current, run);
});

function goalOf(rewrite: Rewrite): Goal<Outcome> {
  const torn = leftAsIs("a rewrite was interrupted, and a real run will repair it");
  return { destination: "store", opensInPlace: true, whenTorn: stays(undefined, "repaired", torn), draft: rewrite };
}

async function towardsPrimary(
  entry: Entry,
  run: RunView,
  { fromPlaintext, toPlaintext, renew, early }: Direction & { renew: boolean; early: EarlyKey | undefined },
): Promise<Draft<Outcome>> {
  const { ref, stored } = entry;
  const { claim } = ref;
  const { call } = run;
  const keepsItsKey = leftAsIs(
    "a copy that tofucrypt kept stays encrypted, so keep its key for as long as you need it",
  );
  if (toPlaintext && isOurCopy(ref) && stored.file().kind === "envelope")
    return stays(undefined, "skipped", keepsItsKey);

  const current = await opened(entry);
  const { found, plaintext } = current;
  const name = call.target ?? (isOurCopy(ref) ? "state" : plaintext.kind);
  const workspace = found.opened ? found.opened.workspace : (claim.workspace ?? claim.deployment.inputs.workspace);
  if (found.opened && isOtherWorkspace(ref, workspace))
    return stays(found, "skipped", leftAsIs("it has another workspace's key"));

  // A root module with no encryption block reads plaintext and nothing else.
  const staysOnTerraform = !found.opened && claim.deployment.inputs.declared?.runsTerraform;
  if ((toPlaintext || staysOnTerraform) && (await claim.deployment.keys(workspace)).settings.absent) {
    if (toPlaintext) return found.opened ? decrypted(entry, current, run) : stays(found, "current");
    const why = leftAsIs(`it stays plaintext, since ${staysOnTerraform} says that it runs Terraform`);
    return stays(found, "skipped", ...(leftToTerraform(claim.deployment) ? [] : [why]));
  }
  const engine =
    (await found.opened?.engine?.()) ?? (await claim.deployment.keys(await workspaceToWrite(claim, name, call)));
  const [primary] = (await engine.requireTarget(name)).methods;
  if (isUnencrypted(primary)) {
    if (!found.opened) {
      const notes = toPlaintext ? [] : [leftAsIs(`it stays plaintext, as ${primary.address} is primary`)];
      return { found, concerns: notes, actions: [{ op: "none", outcome: "current", method: primary.address }] };
    }
    if (toPlaintext) return decrypted(entry, current, run);
    if (isOurCopy(ref)) return stays(found, "skipped", keepsItsKey);
    throw refusal(
      `the primary method for ${name} is unencrypted, so this would decrypt it`,
      "pass --to-plaintext if you mean that",
    );
  }
  if (toPlaintext) {
    const reason = `--to-plaintext does not apply: the primary method for ${name} is ${primary.address}, which encrypts`;
    if (await hasPlainTarget(engine)) return stays(found, "skipped", leftAsIs(reason));
    throw refusal(reason, "run `tofucrypt key use plaintext` first");
  }
  if (found.opened && !renew && isCurrent(found.opened) && !stored.file().savedAs && !oldFormat(ref, found))
    return stays(found, "current", ...notesOnCurrent(ref, found.opened));
  if (!found.opened && !fromPlaintext) await engine.open(plaintext, call);

  try {
    return await sealed(entry, current, run, early);
  } catch (error) {
    if (!(error instanceof OtherWorkspace) || !claim.deployment.inputs.workspace) throw error;
    const actions = [{ op: "none", outcome: "skipped", workspace: error.workspace }] as const;
    return { found, actions, concerns: [leftAsIs(error.message)] };
  }
}

async function sealed(entry: Entry, current: Opened, run: RunView, early?: EarlyKey): Promise<Draft<Outcome>> {
  const { found, plaintext } = current;
  const { ref } = entry;
  const origin =
    isOurCopy(ref) && !found.origin ? await upgradedOrigin(ref, found.opened, run.call) : retiredOrigin(found);
  const key = await chooseKey(ref.claim, { content: origin ? { kind: "state" } : plaintext, found, early }, run.call);
  const isRevoked = found.opened && !isSameSecret(found.opened.passphrase, key.recipe.passphrase);
  const stale = isRevoked ? stalePlanWarning({ ...found.opened, plaintext }) : [];
  return {
    found,
    actions: [{ op: "seal", key, origin, outcome: found.opened ? "rekeyed" : "encrypted" }],
    concerns: [...changes(entry, found), ...stale.map(inPlan), ...forUnknownOwner(ref, found, key)],
  };
}

async function decrypted(entry: Entry, { found, plaintext }: Opened, { call }: RunView): Promise<Draft<Outcome>> {
  return {
    found,
    actions: [{ op: "decrypt", outcome: "decrypted" }],
    concerns: [
      ...(await plaintextConcerns(entry.ref, plaintext.kind, found, call)),
      ...changes(entry, found),
      ...originConcerns(found.origin),
      ...(entry.ref.claim.live && plaintext.kind === "state" ? providerConcerns(plaintext.bytes) : []),
      ...ownPassphraseWarning({ ...found.opened, plaintext }).map(inPlan),
    ],
  };
}

/** The key that a copy's original had is an old one once the copy leaves it. Later audits list its secrets by this. */
function retiredOrigin({ origin, opened }: Found): Origin | undefined {
  return origin?.was === "primary-key" && opened && !isCurrent(opened) ? { ...origin, was: "old-key" } : undefined;
}

/** Nothing here shows whether the `tofu` of a state at a URL has its new key. */
function forUnknownOwner({ claim }: StateRef, { opened }: Found, { recipe, names }: Key): Concern[] {
  if (claim.basis !== "url" || !claim.mayBeLive || !opened?.usedFallback) return [];
  const stored = recipe.metaKeys.map((name) => names?.get(name) ?? name).join(" and ");
  const message = `it gets another key, so its own module needs that key${stored && ` as ${stored}`}`;
  return [asNote(wouldFail(message, "tell its owner, whose tofu cannot read it until then"))];
}

/** What a rewrite changes beside the key. */
function changes({ stored }: Entry, { opened }: Found): Concern[] {
  const { savedAs } = stored.file();
  return [
    ...(savedAs
      ? [{ code: "not-utf8", message: `it was saved as ${savedAs}, and is stored as plain UTF-8` } as const]
      : []),
    ...(opened?.group?.differences ?? []).map((difference): Concern => {
      return {
        code: "other-members",
        level: "note",
        message: `the old file differed from its key group: ${difference}`,
      };
    }),
  ];
}

/** What `migrate` leaves as it is in a file under the primary method. */
function notesOnCurrent({ claim }: StateRef, opened: NonNullable<Found["opened"]>): Concern[] {
  const { weakness, group } = opened;
  return [
    ...(weakness
      ? [{ code: "weak-pbkdf2", level: "note", message: `it has ${weakness}; rotate renews it` } as const]
      : []),
    ...(group?.unchecked ?? []).map(
      (name): Concern => ({ code: "member-unchecked", message: `the member ${name} could not be asked` }),
    ),
    ...versionDoubt(claim, opened).map((message): Concern => ({ code: "key-version-unknown", message })),
  ];
}

async function opened({ stored, contents }: Entry): Promise<Opened> {
  stored.file();
  const { found, plaintext } = (await contents()) ?? {};
  if (!found || !plaintext) throw found?.error;
  return { found, plaintext };
}

function stays(found: Found | undefined, outcome: Outcome, ...concerns: Concern[]): Draft<Outcome> {
  return { found, concerns, actions: [{ op: "none", outcome }], needsConfirming: outcome === "current" };
}

function leftAsIs(message: string): Concern {
  return { code: "left-as-is", message };
}

function inPlan(message: string): Concern {
  return { code: "passphrase-in-plan", message };
}

function requireTarget(entry: Entry, run: RunView): void {
  const passed = otherTarget(entry, run);
  if (passed) throw refusal(passed, "give the --target that fits this file");
}

/** Why `--target` does not select this file, if it does not. */
function otherTarget({ stored }: Entry, { call: { target } }: RunView): string | undefined {
  const kind = claimedKind(stored.file());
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
