import { join, posix, relative, sep } from "node:path";
import { toUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { NamedPath } from "../../core/given-path.ts";
import { decodeJson, isRecord, readFields } from "../../core/json.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { factsOf, namesIn } from "../../core/paths.ts";
import { readWhole } from "../../core/read-file.ts";
import { VERSION } from "../../core/version.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { BACKUP_MARKER } from "../../inventory/walk.ts";
import { OUTCOMES, type Outcome } from "../../preflight/goals/copy.ts";
import type { Coverage } from "../report.ts";

// A backup's index, and the names of its copies. See docs/formats.md. Nothing in an index is authenticated.

const FORMAT = { format: "tofucrypt-backup", version: 1 };
const FINISHED = "index.json";
/** The index of a backup in which a state failed or a deployment was missed. A script that looks for the usual name does not find it. */
const INCOMPLETE = "index.incomplete.json";
const LOOSE = "other/";

export interface IndexEntry {
  readonly deployment: string | null;
  readonly workspace: string | null;
  readonly location: string;
  readonly serial: number | null;
  readonly lineage: string | null;
  /** The copy's path in the backup's folder. */
  readonly file: string | null;
  readonly outcome: Outcome;
  /** The state itself was plaintext. */
  readonly plaintext?: boolean | undefined;
}

export interface BackupIndex extends Pick<Coverage, "notCovered"> {
  readonly time: string;
  readonly recipients: readonly string[];
  readonly states: readonly IndexEntry[];
  /** A location or a flag left some of the working folder's states out. */
  readonly isPartial: boolean;
}

export interface StoredBackup extends Pick<BackupIndex, "states" | "notCovered" | "isPartial"> {
  readonly folder: NamedPath;
}

export function indexFile(
  { time, recipients, states, notCovered, isPartial }: BackupIndex,
  isComplete: boolean,
): {
  name: string;
  bytes: Uint8Array;
} {
  const entries = states
    .toSorted((a, b) => (a.location < b.location ? -1 : 1))
    .map(({ deployment, workspace, location, serial, lineage, file, outcome, plaintext }) => {
      return { deployment, workspace, location, serial, lineage, file, outcome, plaintext: plaintext || undefined };
    });
  const index = {
    ...FORMAT,
    time,
    tofucrypt: VERSION,
    recipients,
    partial: isPartial || undefined,
    states: entries,
    notCovered,
  };
  return { name: isComplete ? FINISHED : INCOMPLETE, bytes: toUtf8(`${JSON.stringify(index, null, 2)}\n`) };
}

/** A state in use is named after its deployment and workspace, and any other after its location. */
export function namesFor(states: readonly StateRef[]): Map<StateRef, string> {
  const taken = new Set([FINISHED, INCOMPLETE]);
  const nameOf = ({ claim: { deployment, workspace, live }, label }: StateRef): string => {
    const stem = stemOf(
      live && workspace ? `${deployment.name}/${workspace}` : LOOSE + label.replace(/\.tfstate$/, ""),
    );
    // Some file systems ignore the case of letters.
    for (let copy = 1; ; copy++) {
      const name = `${stem}${copy > 1 ? `-${copy}` : ""}.tfstate`;
      if (taken.size < taken.add(name.toLowerCase()).size) return name;
    }
  };
  return new Map(states.map((ref) => [ref, nameOf(ref)]));
}

/** Whether its copy is named as that of a workspace's state, and not of some other file. */
export function wasInUse({ deployment, workspace, file }: IndexEntry): boolean {
  if (!deployment || !workspace || !file) return false;
  const own = stemOf(`${deployment}/${workspace}`).split("/").map(encodeURIComponent).join("/");
  return !file.startsWith(LOOSE) || (file.startsWith(own) && /^(-\d+)?\.tfstate$/.test(file.slice(own.length)));
}

function stemOf(path: string): string {
  return path
    .split(/:?[/\\]+/)
    .filter((part) => !/^\.*$/.test(part))
    .join("/");
}

/** `given` is one backup's folder, or the folder of `backup -o`, which stands for the newest backup in it. */
export async function readBackup(given: NamedPath): Promise<StoredBackup> {
  const folder = isBackup(given.path) ? given : newestIn(given);
  const name = [FINISHED, INCOMPLETE].find((each) => factsOf(join(folder.path, each)));
  if (!name) throw unusable(folder, "it has no index, so the backup was cut off", "name an earlier backup");
  const { path, label } = inBackup(folder, name);
  const json = decodeJson(await readWhole(path, label, MAX_CONFIG_BYTES));
  const damaged = unusable(folder, `its ${name} is damaged`, "name an earlier backup, or store each copy with push");
  if (!isRecord(json) || json.format !== FORMAT.format) throw damaged;
  if (json.version !== FORMAT.version) throw unusable(folder, "a newer tofucrypt made it", "upgrade tofucrypt");
  if (!Array.isArray(json.states) || !Array.isArray(json.notCovered)) throw damaged;
  const states = json.states.map(readEntry);
  if (states.includes(undefined)) throw damaged;
  const notCovered = json.notCovered.map((gap) => {
    const { location = "", reason = "" } = readFields(gap, { location: "string", reason: "string" }) ?? {};
    return { location, reason };
  });
  return { folder, states: states as IndexEntry[], notCovered, isPartial: json.partial === true };
}

export function inBackup({ path, label }: NamedPath, file: string): NamedPath {
  return { path: join(path, file), label: posix.join(label, file) };
}

/** The files in a backup that are named like copies, as an index would name them. */
export function copiesIn(folder: string, below = folder): string[] {
  return namesIn(below).flatMap((name) => {
    const path = join(below, name);
    if (factsOf(path)?.kind === "folder") return copiesIn(folder, path);
    return name.endsWith(".tfstate") ? relative(folder, path).replaceAll(sep, "/") : [];
  });
}

/** Some tools that copy a folder leave out the marker, whose name begins with a dot. */
function isBackup(folder: string): boolean {
  return [BACKUP_MARKER, FINISHED, INCOMPLETE].some((name) => factsOf(join(folder, name)));
}

/** A name begins with the second in which the backup began. An unfinished one counts, so that it is not overlooked. */
function newestIn(parent: NamedPath): NamedPath {
  const order = (name: string): string =>
    `${name.split("-")[0]} ${String(factsOf(join(parent.path, name))?.changed).padStart(24, "0")}`;
  const names = namesIn(parent.path).filter((name) => isBackup(join(parent.path, name)));
  const newest = names.sort((a, b) => (order(a) < order(b) ? -1 : 1)).at(-1);
  if (newest) return inBackup(parent, newest);
  throw unusable(parent, "there is no backup in it", "name the folder that `tofucrypt backup` printed");
}

function readEntry(json: unknown): IndexEntry | undefined {
  const texts = { deployment: "string", workspace: "string", location: "string", lineage: "string" } as const;
  const fields = readFields(json, { ...texts, serial: "integer", file: "string", outcome: "string" }) ?? {};
  const { deployment = null, workspace = null, location, serial = null, lineage = null, file = null } = fields;
  const outcome = OUTCOMES.find((each) => each === fields.outcome);
  const isInside = file === null || (file !== "" && stemOf(file) === file);
  return location && outcome && isInside
    ? {
        deployment,
        workspace,
        location,
        serial,
        lineage,
        file,
        outcome,
        plaintext: isRecord(json) && json.plaintext === true,
      }
    : undefined;
}

function unusable({ label }: NamedPath, problem: string, hint: string): TofucryptError {
  return new TofucryptError("io", `${label}: ${problem}`, { hint });
}
