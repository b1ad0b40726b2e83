import { basename, join } from "node:path";
import { sameBytes } from "../../core/bytes.ts";
import { about, usageError } from "../../core/errors.ts";
import { type Finding, type Findings, Stopped } from "../../core/findings.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { factsOf } from "../../core/paths.ts";
import { readIfPresent } from "../../core/read-file.ts";
import { findingsFor } from "../../deployments/acceptance.ts";
import { commandWords } from "../../deployments/command.ts";
import { isEmpty } from "../../format/recognise.ts";
import { discoveryOf } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { noSuchState, readDecrypted } from "../../inventory/read.ts";
import { locationWords, pathOf, type StateRef, subjectOf } from "../../inventory/reference.ts";
import { edit } from "../../preflight/goals/replace.ts";
import type { Task } from "../../preflight/worklist.ts";
import { isStateName } from "../../stores/local/names.ts";
import { recordNotes } from "../../transaction/carry-out.ts";
import { type Hold, holding } from "../../transaction/hold.ts";
import { type Destination, makeScratch, type Scratch } from "../../transaction/scratch.ts";
import { type JobCall, makeWorklist } from "../batch.ts";
import { type Edit, type Lent, NoRescue, type Saved, saveEdits } from "./save-edits.ts";

export interface ExecCall extends JobCall {
  /** Hold the locks meanwhile, and store what the command changed. */
  readonly write?: boolean | undefined;
  /** Runs the command on the plaintext files, and resolves to its exit status. A dry run stops before this. */
  run(paths: readonly string[], scratch: Scratch): Promise<number>;
  /** Hears of each change before the locks are released, since that can fail and must not hide a rescue copy. */
  report(change: Saved): void;
}

export interface ExecResult {
  readonly status: number;
  readonly locations: readonly string[];
  readonly saved: readonly Saved[];
  readonly findings: readonly Finding[];
}

/** Lends the plaintext of `refs` to a command. The folder is removed on every way out but one: see NoRescue. */
export async function exec(inventory: Inventory, refs: readonly StateRef[], call: ExecCall): Promise<ExecResult> {
  const locations = refs.map(({ label }) => label);
  if (!call.write) {
    const read = async (ref: StateRef): Promise<Lent> => {
      const { plaintext, ...opened } = await readDecrypted(ref, call);
      return { ref, plaintext, opened };
    };
    const findings = findingsFor(inventory, call);
    return { locations, ...(await lend(await Promise.all(refs.map(read)), findings, call)), findings: findings.list() };
  }
  checkNames(refs);
  const worklist = await makeWorklist(inventory, await discoveryOf(inventory, refs), edit, call);
  const { tasks, findings } = worklist;
  requireAll(tasks.filter(({ isUnsettled }) => !isUnsettled));

  const holds = new Map<StateRef, Hold<unknown>>();
  const lockRest = async ([task, ...rest]: readonly Task[]): Promise<Pick<ExecResult, "status" | "saved">> => {
    if (!task)
      return lend(
        refs.map((ref) => lentUnder(holds.get(ref), ref)),
        findings,
        call,
      );
    return holding(worklist, task, call, async (hold) => {
      holds.set(task.ref, hold);
      requireAll([hold.task]);
      return lockRest(rest);
    }).catch((error) => Promise.reject(holds.has(task.ref) ? error : about(task.ref.label, error)));
  };
  // Every run locks in the same order, so two cannot wait for each other.
  const result = await lockRest(call.dryRun ? [] : tasks.toSorted((a, b) => (a.ref.label < b.ref.label ? -1 : 1)));
  for (const hold of holds.values()) recordNotes(worklist, hold);
  return { locations, ...result, findings: findings.list() };
}

function lentUnder(hold: Hold<unknown> | undefined, ref: StateRef): Lent {
  return { ref, hold, plaintext: hold?.plaintext, opened: hold?.task.found?.opened };
}

function checkNames(refs: readonly StateRef[]): void {
  for (const [i, ref] of refs.entries()) {
    if (refs.findIndex(({ group }) => group === ref.group) !== i) {
      const message = `${ref.label}: it is named twice, or shares a lock with another file that is named`;
      throw usageError(message, "name it once");
    }
    // A state may be new, but a mistyped folder must not become one.
    const path = pathOf(ref);
    if (path && !ref.claim.live && !isStateName(path) && !factsOf(path)) throw about(ref.label, noSuchState());
  }
}

/** The command runs on all its states or on none. */
function requireAll(tasks: readonly Task<unknown>[]): void {
  for (const { ref, error } of tasks) if (error !== undefined) throw about(ref.label, error);
  const [first, ...more] = tasks.flatMap(({ stops }) => stops);
  if (first) throw new Stopped([first, ...more]);
}

async function lend(
  lent: readonly Lent[],
  findings: Findings,
  call: ExecCall,
): Promise<Pick<ExecResult, "status" | "saved">> {
  call.signal?.throwIfAborted();
  if (call.dryRun) return { status: 0, saved: [] };
  const files = lent.map(({ ref, plaintext }, i) => ({
    name: join(String(i + 1), basename(pathOf(ref) ?? (plaintext?.kind === "plan" ? "tfplan" : "terraform.tfstate"))),
    bytes: plaintext?.bytes,
    storeAt: plaintext?.kind === "plan" ? undefined : destinationOf(ref),
  }));
  const scratch = await makeScratch(files, (lent[0] as Lent).ref.claim.deployment.inputs.env);
  const paths = files.map(({ name }) => join(scratch.folder, name));
  let keep = false;
  try {
    const status = await call.run(paths, scratch);
    const edits: Edit[] = [];
    for (const [i, each] of lent.entries()) {
      const bytes = await changeIn(each, paths[i] as string, scratch.folder);
      if (bytes && each.plaintext?.kind !== "plan") edits.push({ ...each, bytes });
      else if (bytes && !isEmpty(bytes))
        findings.add(
          { code: "left-as-is", message: "the command changed its copy, and a plan is never stored" },
          subjectOf(each.ref),
        );
    }
    const saved = await saveEdits(edits, findings, {
      store: status === 0,
      folder: scratch.folder,
      target: call.target,
    });
    for (const change of saved) call.report(change);
    return { status, saved };
  } catch (error) {
    keep = error instanceof NoRescue;
    throw error;
  } finally {
    if (!keep) await scratch.remove();
  }
}

/** What the command left in a copy, if it is not what was lent. */
async function changeIn({ ref, plaintext, hold }: Lent, path: string, folder: string): Promise<Uint8Array | undefined> {
  const bytes = await readIfPresent(path, `the copy of ${ref.label}`, MAX_STORED_BYTES).catch((error: unknown) =>
    plaintext?.kind === "plan" ? undefined : Promise.reject(new NoRescue(folder, error)),
  );
  // Without --write, a command may move its copy away or empty it. That is no change to keep.
  if (!bytes || isEmpty(bytes)) return hold && plaintext ? new Uint8Array() : undefined;
  return plaintext && sameBytes(bytes, plaintext.bytes) ? undefined : bytes;
}

/** Where a change is to be stored, in words that a later run can print in any folder. */
function destinationOf(given: StateRef): Destination {
  const ref = given.versionOf ?? given;
  const { site, inputs } = ref.claim.deployment;
  const [location = "", ...workspace] = ref.slot ? locationWords(ref) : ["."];
  const [, ...push] = commandWords({ ...site, cwd: "" }, inputs, [pathOf(ref) ?? location, ...workspace]);
  return { location: pathOf(ref) ?? ref.label, push };
}
