import { hasCode, type TofucryptError, usageError } from "../core/errors.ts";
import { type Acceptance, asNote, type Concern, Findings, fails } from "../core/findings.ts";
import { memo, once } from "../core/memo.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { SAMPLE } from "../engine/check.ts";
import { isEmpty, type Plaintext } from "../format/recognise.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { Ownership } from "../inventory/owning/ownership.ts";
import { findReaders, type Readers, recordsOf } from "../inventory/owning/readers.ts";
import { surveyOwners } from "../inventory/owning/survey.ts";
import { closerFor, forEachInParallel } from "../inventory/parallel.ts";
import { copiesAt, isMidRewrite, readToOpen, type Stored, storedAs } from "../inventory/read.ts";
import { type StateRef, subjectOf } from "../inventory/reference.ts";
import { changedMeanwhile } from "../stores/lock-info.ts";
import { type Checks, checksFor } from "./checks/checks.ts";
import { renewalNotes } from "./checks/renewal.ts";
import { DIGEST_MISMATCH, storeConcerns } from "./checks/store.ts";
import { type Contents, open, recall } from "./contents.ts";
import type { Goal, PreflightCall, RunView } from "./goal.ts";
import { type Action, changesStore, keyOf, type Task, type Worklist } from "./worklist.ts";

// The preflight decides all that a run will do, before anything is written. It reads, and takes no lock. It passes
// over the run three times: the goal drafts each state's actions, the checks judge each draft with all the others in
// view, and the drafts that may go ahead get their keys. The transaction uses those keys, and the recovered ones, again.

export async function preflight<Outcome>(
  inventory: Inventory,
  discovery: Discovery,
  goal: Goal<Outcome>,
  call: PreflightCall & { readonly acceptance: Acceptance },
): Promise<Worklist<Outcome>> {
  const known = new Map<Ownership, Promise<Readers>>();
  const owners = once(async () =>
    discovery.ownership.isEmpty ? surveyOwners(inventory, []) : (await discovery.withEveryUnit()).ownership,
  );
  // Only the checks ask, so the drafts are there by then.
  const readersIn = (deployments: readonly Deployment[], ownership: Ownership): Promise<Readers> =>
    memo(known, ownership, () => {
      const records = recordsOf(drafts.map(({ ref, found }) => [ref, found]));
      return findReaders(inventory, { refs: discovery.refs, deployments, ownership }, records);
    });
  const readers = async (): Promise<Readers> =>
    readersIn((await discovery.withEveryUnit()).deployments, await owners());
  const run: RunView = { inventory, discovery, call, owners, readers };
  const findings = new Findings(call.acceptance);

  const drafts: Task<Outcome>[] = await forEach(
    discovery.refs,
    call,
    (ref) => ref,
    (ref) => readAndDraft(ref, goal, run),
  );
  const checks = checksFor(run, goal, drafts, findings);
  const refOf = ({ ref }: Task): StateRef => ref;
  const check = (task: Task<Outcome>): Promise<Task<Outcome>> =>
    unlessFailed(task, async () => ({ ...task, concerns: [...(task.concerns ?? []), ...(await checks.of(task))] }));
  const settle = (task: Task<Outcome>): Promise<Task<Outcome>> =>
    unlessFailed(task, () => decide(task, goal, checks, findings, call));
  const tasks = await forEach(await forEach(drafts, call, refOf, check), call, refOf, settle);
  await checks.noteUnused();

  return {
    tasks,
    findings,
    failures: discovery.failures,
    hasUntriedPassphrase: checks.hasUntriedPassphrase(tasks),
    uncheckedReaders: async () =>
      discovery.ownership.isEmpty ? [] : (await readersIn(discovery.deployments, discovery.ownership)).unchecked,
    async checkAgain(planned, stored) {
      const { task, plaintext } = await draft(planned.ref, stored, goal, run);
      const actions = task.actions.map((action) => unlessUnseenDeletion(action, planned));
      return { task: await settle(await check({ ...task, actions })), plaintext };
    },
  };
}

/** After a state has changed, a version is deleted with no copy only if the worklist showed that to the user. */
function unlessUnseenDeletion<Outcome>(action: Action<Outcome>, { actions }: Task<Outcome>): Action<Outcome> {
  const isShown = actions.some(({ op, version }) => op === action.op && version?.id === action.version?.id);
  if (action.op !== "delete-version" || isShown) return action;
  return { op: "none", outcome: action.outcome, version: action.version, error: changedMeanwhile() };
}

/** Keeps the order of `items`. After an abort it throws the signal's reason. */
async function forEach<Item, Result>(
  items: readonly Item[],
  call: PreflightCall,
  refOf: (item: Item) => StateRef,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  // No lock is taken, so a state and its backups need not wait for each other.
  const numbered = items.map((item, i) => ({ item, i, group: String(i), size: refOf(item).size }));
  const done = closerFor(items.map(refOf));
  const workOn = async ({ item, i }: (typeof numbered)[number]): Promise<void> => {
    results[i] = await work(item);
    done(refOf(item));
  };
  await forEachInParallel(numbered, call, workOn);
  call.signal?.throwIfAborted();
  return results;
}

async function readAndDraft<Outcome>(ref: StateRef, goal: Goal<Outcome>, run: RunView): Promise<Task<Outcome>> {
  const { call } = run;
  const writes = goal.destination === "store";
  const refused = writes && whyUnwritable(ref);
  if (refused) return failed(ref, refused);
  // A running `tofu` writes a local state in place, and on Windows its lock keeps readers out.
  const mayBeBusy = writes && !call.dryRun && ref.slot?.store.onDisk === true;
  try {
    if (goal.whenTorn && (await isMidRewrite(ref)))
      return { ...goal.whenTorn, ref, findings: [], stops: [], isUnsettled: mayBeBusy };
    const stored = goal.opensInPlace ? await readToOpen(ref, call) : storedAs(await ref.read(call));
    const isCutOff = mayBeBusy && (isDamaged(stored) || (await isMidRewrite(ref)));
    const { task } = await draft(ref, stored, goal, run);
    return { ...task, isUnsettled: isCutOff || (!call.dryRun && (await awaitsDigest(task, call))) };
  } catch (error) {
    return { ...failed(ref, error), isUnsettled: mayBeBusy && hasCode(error, "io", "malformed") };
  }
}

function whyUnwritable({ slot }: StateRef): TofucryptError | undefined {
  if (slot) return slot.store.readOnly ?? slot.refusal;
  return usageError("it cannot be rewritten", "name a file, a folder or a URL");
}

/** A running `tofu` stores a state first, and its digest afterwards. */
async function awaitsDigest({ ref: { slot }, concerns }: Task, call: PreflightCall): Promise<boolean> {
  if (!concerns?.includes(DIGEST_MISMATCH)) return false;
  return Boolean((await slot?.store.orphans?.holders(slot.name, call))?.length);
}

function isDamaged(stored: Stored): boolean {
  try {
    if (stored.bytes && !isEmpty(stored.bytes)) stored.file();
    return false;
  } catch {
    return true;
  }
}

async function draft<Outcome>(
  ref: StateRef,
  stored: Stored,
  goal: Goal<Outcome>,
  run: RunView,
): Promise<{ task: Task<Outcome>; plaintext: Plaintext | undefined }> {
  let seen: Contents | undefined;
  const contents = once(async () => {
    seen = await open(ref.claim, stored, { ...run.call, copies: copiesAt(ref) });
    return seen;
  });
  try {
    const wanted = await goal.draft({ ref, stored, contents }, run);
    const ofStore = changesStore(wanted) ? await storeConcerns(ref, stored, goal, run.call) : [];
    const concerns = [...(wanted.concerns ?? []), ...ofStore];
    return { task: { ...wanted, concerns, ref, findings: [], stops: [] }, plaintext: seen?.plaintext };
  } catch (error) {
    // The checks need `found` even here: a state that does not open casts doubt on its deployment's key.
    return { task: { ...failed(ref, error), found: seen?.found }, plaintext: seen?.plaintext };
  }
}

/** Records a task's findings. Unless they hold it back, it makes the task's keys first. */
async function decide<Outcome>(
  task: Task<Outcome>,
  goal: Goal<Outcome>,
  checks: Checks,
  findings: Findings,
  call: PreflightCall,
): Promise<Task<Outcome>> {
  const subject = subjectOf(task.ref);
  const raised = [...(task.concerns ?? []), ...(await checks.sharedWith(task))];
  const concerns = goal.destination === "output" ? raised.map(asNote) : raised;
  const isStop = (concern: Concern): boolean => fails(findings.judge(concern, subject), false);
  if (task.instead && concerns.some(isStop))
    return decide({ ...task, instead: undefined, ...task.instead }, goal, checks, findings, call);
  // The notes describe a write, so they go unsaid for one that is held back.
  const said = concerns.some(isStop) ? concerns.filter(isStop) : [...concerns, ...(await makeKeys(task, call))];
  const own = said.map((concern) => findings.add(concern, subject));
  const isStrict = call.strict && task.actions.some(({ op }) => op !== "none");
  return { ...task, findings: own, stops: own.filter((finding) => fails(finding, isStrict)) };
}

/** Makes a task's keys, and returns the notes that only the keys themselves can give. */
async function makeKeys(task: Task, call: PreflightCall): Promise<Concern[]> {
  const notes: Concern[] = [];
  for (const action of task.actions) {
    const sealer = await keyOf(action)?.sealer();
    if (action.op === "replace") await action.copy?.key.sealer();
    if (sealer) notes.push(...renewalNotes(action.op === "seal" ? task.found?.opened : undefined, sealer));
    if (!call.dryRun || action.op === "none") continue;
    // A dry run fails wherever the real one is sure to: in the method, or at a store's limit.
    const { store, name = "" } = task.ref.slot ?? {};
    const content = store?.rehearseWrite && action.op !== "copy" ? await contentFor(task, action, call) : undefined;
    const bytes = sealer ? await sealer.seal(content ?? SAMPLE) : content?.bytes;
    if (content && bytes) await store?.rehearseWrite?.(name, bytes);
  }
  return notes;
}

async function contentFor({ ref, found }: Task, action: Action, call: PreflightCall): Promise<Plaintext | undefined> {
  if (action.op === "replace") return action.next;
  return (await recall(found, storedAs(await ref.read(call))))?.plaintext;
}

async function unlessFailed<Outcome>(task: Task<Outcome>, work: () => Promise<Task<Outcome>>): Promise<Task<Outcome>> {
  if (task.error !== undefined || task.isUnsettled) return task;
  return work().catch((error: unknown) => ({ ...task, error }));
}

function failed(ref: StateRef, error: unknown): Task<never> {
  return { ref, error, found: undefined, actions: [], findings: [], stops: [] };
}
