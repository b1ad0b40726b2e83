import { refusal, TofucryptError } from "../../core/errors.ts";
import type { Findings } from "../../core/findings.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { readIfPresent } from "../../core/read-file.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { Identity } from "../../format/members.ts";
import { isEnvelope, type Plaintext } from "../../format/recognise.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { copiesIn, type IndexEntry, inBackup, type StoredBackup } from "./index-file.ts";

// How a backup's copies and the states of a checkout fit together. Verifying and restoring both start from this.

export interface Copy extends Pick<StateRef, "label" | "read"> {
  readonly entry: IndexEntry;
  /** Undefined where the checkout has no deployment of that name. */
  readonly deployment: Deployment | undefined;
}

export interface Matched {
  /** One for each entry that the run selects, but for the states that were empty. */
  readonly copies: readonly Copy[];
  /** The checkout's states in use that the index does not list. */
  readonly unlisted: readonly StateRef[];
  /** By their labels: the backup's files that the index does not list, and the deployments that it left out. */
  readonly missing: readonly string[];
}

export function match({ deployments }: Inventory, discovery: Discovery, backup: StoredBackup): Matched {
  const byName = new Map(discovery.deployments.map((deployment) => [deployment.name, deployment]));
  const selected = backup.states.filter(
    ({ deployment, workspace, outcome }) =>
      outcome !== "empty" && deployments.isSelected({ name: deployment ?? "", workspace: workspace ?? undefined }),
  );
  const withCopy = backup.states.filter(({ outcome }) => outcome !== "empty");
  const listed = new Set(withCopy.map(({ deployment, workspace }) => JSON.stringify([deployment, workspace])));
  const files = new Set(backup.states.map(({ file }) => file));
  const unlisted = discovery.refs.filter(
    ({ claim }) => claim.live && !listed.has(JSON.stringify([claim.deployment.name, claim.workspace])),
  );
  const known = new Set([
    ...backup.states.map(({ deployment }) => deployment),
    ...unlisted.map(({ claim }) => claim.deployment.name),
  ]);
  return {
    copies: selected.map((entry) => ({
      ...{ entry, deployment: byName.get(entry.deployment ?? "") },
      label: entry.file === null ? entry.location : inBackup(backup.folder, entry.file).label,
      read: () => readCopy(backup, entry),
    })),
    unlisted,
    missing: [
      ...copiesIn(backup.folder.path).flatMap((file) => (files.has(file) ? [] : inBackup(backup.folder, file).label)),
      ...(backup.isPartial ? discovery.deployments : []).flatMap(({ name, folder }) =>
        known.has(name) || !folder.mentions() ? [] : name,
      ),
    ],
  };
}

async function readCopy({ folder }: StoredBackup, { file }: IndexEntry): Promise<Uint8Array> {
  if (file === null) throw missing("the backup has no copy of it, since that failed when the backup was made");
  const { path, label } = inBackup(folder, file);
  const bytes = await readIfPresent(path, label, MAX_STORED_BYTES);
  if (!bytes) throw missing("the index lists this copy, but it is not there");
  if (isEnvelope(bytes)) return bytes;
  throw new TofucryptError("malformed", "it is not an envelope, as every copy in a backup is", {
    hint: "it was damaged or replaced; use an earlier backup",
  });
}

/** Throws unless the copy is the state that the index names. A copy that was swapped for another would decrypt just as well. */
export function checkIdentity({ entry }: Copy, { serial, lineage }: Identity): void {
  if (entry.serial === (serial === undefined ? null : Number(serial)) && entry.lineage === (lineage ?? null)) return;
  throw refusal("it has another serial or lineage than the index gives it", "it was replaced; use an earlier backup");
}

/** A copy for recipients is an ordinary envelope, so there only the index tells. */
export function wasPlaintext({ entry }: Copy, { origin }: Plaintext): boolean {
  return entry.plaintext === true || origin?.was === "plaintext";
}

export function notListed(): TofucryptError {
  return missing("the backup's index does not list it");
}

/** What the backup's own run passed over is missing from it just the same. */
export function noteIndexGaps(findings: Findings, { notCovered, states }: StoredBackup): void {
  const failed = new Set(states.map(({ location }) => location));
  for (const { location, reason } of notCovered.filter(({ location }) => !failed.has(location)))
    findings.add({ code: "not-covered", level: "note", message: `the backup left it out: ${reason}` }, { location });
}

function missing(problem: string): TofucryptError {
  return new TofucryptError("io", problem, { hint: "look for it in an earlier backup, or make a new one" });
}
