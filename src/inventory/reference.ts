import { errorReport } from "../core/error-report.ts";
import type { TofucryptError } from "../core/errors.ts";
import type { Subject } from "../core/findings.ts";
import type { Call } from "../core/plugins.ts";
import { flagWords, pathOperand } from "../core/printable.ts";
import type { Listed, Store } from "../core/store.ts";
import type { Deployment } from "../deployments/deployment.ts";
import type { Placed } from "../deployments/workspace-keys.ts";
import { archiveOf } from "../stores/archive.ts";

/** One state or plan, wherever it is, with the deployment whose key it has or should get. */
export interface StateRef {
  readonly label: string;
  readonly claim: Claim;
  /** Takes no lock. Undefined when there is no such state. */
  read(call: Call): Promise<Uint8Array | undefined>;
  /** Absent for what cannot be written: standard input, or an earlier version. */
  readonly slot?: Slot | undefined;
  /** References of one group share a lock, so they are worked on one after another, and in the same shard. */
  readonly group: string;
  readonly size?: number | undefined;
  /** Set when it is an earlier version of the state. */
  readonly version?: string | undefined;
  readonly versionOf?: StateRef | undefined;
  /** An earlier version that an audit came across, and that nobody named. */
  readonly isUnnamed?: boolean | undefined;
  /** Set for a version of which only a part is left. It gives that part, and `read` fails. */
  readonly readFragment?: StateRef["read"] | undefined;
  /** Only leftovers of it remain. */
  readonly deleted?: boolean | undefined;
  /** When it was written, for what has no slot to ask. */
  readonly time?: Date | undefined;
}

export interface Slot {
  readonly store: Omit<Store, "list">;
  readonly name: string;
  /** Why it may not be written, if so. */
  readonly refusal?: TofucryptError | undefined;
  /** For a state at a URL: the backend argument that would name its lock table, and was not given. */
  readonly unknownLockTable?: string | undefined;
}

export interface Claim extends Placed {
  /**
   * Its backend names the file, or it is the nearest root module above the file. Otherwise it is the working folder's:
   * for lack of any other, or only as the source of keys for a URL outside its backend. An unclaimed state is nobody's.
   */
  readonly basis: "backend" | "nearest" | "working-folder" | "url" | "unclaimed";
  /** A `tofu` opens this very file as a workspace's state. It is no backup, copy or plan. */
  readonly live?: boolean | undefined;
  /** No backend that we know of names it, but it is stored where some `tofu` may open it. */
  readonly mayBeLive?: boolean | undefined;
  readonly doubt?: Doubt | undefined;
  /** It goes to no store, so its workspace need not exist. */
  readonly isLoose?: boolean | undefined;
}

/** Why a file may belong to another environment or root module than its claim says. */
export type Doubt =
  /** It lies beside `state`, which `input` chose for the local backend of `deployment`. */
  | { readonly kind: "beside"; readonly deployment: Deployment; readonly state: string; readonly input: string }
  /** The local backend of `deployment` cannot be evaluated, so it may name any file. */
  | { readonly kind: "unknown-backend"; readonly deployment: Deployment }
  /** It is named like a state, and is no copy of any that the local backend of `deployment` names. */
  | { readonly kind: "unrelated"; readonly deployment: Deployment }
  /** It holds nothing, and the backend of `deployment`, which has another key, names it too. */
  | { readonly kind: "shared"; readonly deployment: Deployment }
  /** Its folder has all these deployments, and nothing shows whose it is. */
  | { readonly kind: "rivals"; readonly deployments: readonly Deployment[] };

/** A file, folder or backend that could not be examined. Each fails alone. */
export interface Failure {
  readonly label: string;
  readonly error: unknown;
  /** Where it is a deployment's. */
  readonly deployment?: Deployment | undefined;
}

/** Something that a run saw, and did not examine. */
export interface NotCovered {
  readonly location: string;
  /** Follows the location in a sentence. */
  readonly reason: string;
  readonly hint?: string | undefined;
  /** The user left it out with a flag, so it is no finding. */
  readonly isChosen?: boolean;
  /** A flag led to this, or nothing is known to be there. It fails no run. */
  readonly isNote?: boolean;
  /** It is a deployment, or declares some. A command that writes fails for having missed them. */
  readonly isDeployed?: boolean;
}

/** For what an error kept from us. Its hint often names the permission that is missing. */
export function gapFor(location: string, reason: string, error: unknown): NotCovered {
  const { message, hint } = errorReport(error, location);
  return { location, reason: `${reason}: ${message}`, hint: hint ?? undefined };
}

export function isFailure(entry: StateRef | Failure): entry is Failure {
  return "error" in entry;
}

export function storedRef(
  slot: Slot,
  claim: Claim,
  more: Partial<Pick<StateRef, "group" | "size" | "deleted">> = {},
): StateRef {
  const label = slot.store.label(slot.name);
  return { label, claim, slot, read: (call) => slot.store.read(slot.name, call), group: label, ...more };
}

/** A state that a deployment's own backend names, or an archive copy of one. */
export function backendRef(store: Slot["store"], listed: Listed, deployment: Deployment): StateRef {
  const { name, workspace, size, deleted } = listed;
  return storedRef(
    { store, name },
    { deployment, workspace, basis: "backend", live: !archiveOf(name) },
    { size, deleted },
  );
}

/** One of a state's archive copies. */
export function archiveRef({ claim, slot }: StateRef, name: string): StateRef {
  return storedRef({ ...(slot as Slot), name }, { ...claim, live: false });
}

export function isArchive({ slot }: StateRef): boolean {
  return slot !== undefined && archiveOf(slot.name) !== undefined;
}

/** An archive copy, or one that a write left in a root module. Its earlier versions count too. */
export function isOurCopy(ref: StateRef): boolean {
  const file = ref.versionOf ?? ref;
  return isArchive(file) || /(^|\/)tofucrypt-(rescue|replaced)-[^/]*\.tfstate$/.test(file.label);
}

/** How a finding names it. */
export function subjectOf({ label, claim }: StateRef): Subject {
  return { location: label, deployment: claim.basis === "unclaimed" ? null : claim.deployment.name };
}

export async function lastWritten({ slot, time }: StateRef, call: Call): Promise<Date | undefined> {
  return slot ? slot.store.modified?.(slot.name, call) : time;
}

/** The label of the state of which this is a backup, an archive copy or an earlier version. */
export function originalOf({ label, group, slot, version }: StateRef): string | undefined {
  if (version !== undefined) return label.slice(0, -`@${version}`.length);
  const archived = slot && archiveOf(slot.name);
  return archived ? slot.store.label(archived) : group === label ? undefined : group;
}

/** Its path, if it is a file on this machine. */
export function pathOf({ slot }: StateRef): string | undefined {
  return slot?.store.onDisk ? slot.name : undefined;
}

/** The words that name it to a command in the run's working folder. */
export function locationWords(ref: StateRef): string[] {
  const { deployment, workspace, basis, live } = ref.claim;
  // Only its folder leads to a remote state with its backend's settings.
  const byFolder = basis === "backend" && live && workspace && !pathOf(ref);
  const shown = pathOf(ref) && basis === "backend" ? undefined : workspace;
  return [
    pathOperand(byFolder ? deployment.folder.name : ref.label),
    ...(shown ? flagWords("--workspace", shown) : []),
  ];
}
