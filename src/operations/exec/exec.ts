import { basename, join } from "node:path";
import { sameBytes } from "../../core/bytes.ts";
import { about, TofucryptError } from "../../core/errors.ts";
import { MAX_STORED_BYTES } from "../../core/limits.ts";
import { factsOf } from "../../core/paths.ts";
import { readIfPresent } from "../../core/read-file.ts";
import { commandWords } from "../../deployments/command.ts";
import { isEmpty, type Plaintext } from "../../format/recognise.ts";
import { decrypt, noSuchState, readDecrypted } from "../../inventory/read.ts";
import { locationWords, pathOf, type StateRef } from "../../inventory/reference.ts";
import { isStateName } from "../../stores/local/names.ts";
import type { Guards } from "../../transaction/admit.ts";
import type { WriteCall } from "../../transaction/intent.ts";
import { type Transaction, transact } from "../../transaction/transaction.ts";
import type { Prepared } from "../../transaction/writes.ts";
import { type Edit, NoRescue, type Saved, saveEdits } from "./save-edits.ts";
import { type Destination, makeScratch, type Scratch } from "./scratch.ts";

export interface ExecOptions extends WriteCall, Guards {
  /** Hold the locks meanwhile, and store what the command changed. */
  readonly write?: boolean | undefined;
  /** Runs the command on the plaintext files, and resolves to its exit status. A dry run stops before this. */
  run(paths: readonly string[], scratch: Scratch): Promise<number>;
  /** Hears of each change before the locks are released, since that can fail and must not hide a rescue copy. */
  report(change: Saved): void;
  /** Hears of a doubtful key before the command runs, and of all else after it. */
  warn(warning: string): void;
}

export interface ExecResult {
  readonly status: number;
  readonly saved: readonly Saved[];
}

interface Lent {
  readonly ref: StateRef;
  /** Undefined for a state that does not exist yet. */
  readonly plaintext: Plaintext | undefined;
  readonly write?: Prepared;
  readonly transaction?: Transaction;
}

/** Lends the plaintext of `refs` to a command. The folder is removed on every way out but one: see NoRescue. */
export async function exec(refs: readonly StateRef[], options: ExecOptions): Promise<ExecResult> {
  if (!options.write) {
    const read = async (ref: StateRef): Promise<Lent> => ({
      ref,
      plaintext: (await readDecrypted(ref, options)).plaintext,
    });
    return lend(await Promise.all(refs.map(read)), options);
  }
  for (const [i, ref] of refs.entries()) {
    if (refs.findIndex(({ group }) => group === ref.group) !== i)
      throw new TofucryptError(
        "usage",
        `${ref.label}: it is named twice, or shares a lock with another file that is named`,
        {
          hint: "name it once",
        },
      );
    // A state may be new, but a mistyped folder must not become one.
    const path = pathOf(ref);
    if (path && !ref.claim.live && !isStateName(path) && !factsOf(path)) throw about(ref.label, noSuchState());
  }

  const call = { ...options, create: true, several: new Set(refs.map(({ claim }) => claim.deployment)).size > 1 };
  const lent = new Map<StateRef, Lent>();
  const lockRest = ([ref, ...rest]: readonly StateRef[]): Promise<ExecResult> => {
    if (!ref)
      return lend(
        refs.map((given) => lent.get(given) as Lent),
        options,
      );
    return transact(ref, call, async (transaction) => {
      lent.set(ref, await prepare(ref, transaction, options));
      return lockRest(rest);
    }).catch((error) => Promise.reject(lent.has(ref) ? error : about(ref.label, error)));
  };
  // Every run locks in the same order, so two cannot wait for each other.
  return lockRest(refs.toSorted((a, b) => (a.label < b.label ? -1 : 1)));
}

/** The new keys are made now, since credentials may expire while the command runs. */
async function prepare(ref: StateRef, transaction: Transaction, options: ExecOptions): Promise<Lent> {
  const { plaintext, decrypted } = (await transaction.contents()) ? await transaction.open() : { plaintext: undefined };
  if (plaintext && !decrypted) await decrypt(ref.claim, plaintext, options);
  if (plaintext?.kind === "plan") return { ref, plaintext, transaction };
  const write = await transaction.prepare({ kind: "supersede", guards: options });
  for (const warning of write.warnings) options.warn(`${ref.label}: ${warning}`);
  return { ref, plaintext, transaction, write };
}

async function lend(lent: readonly Lent[], options: ExecOptions): Promise<ExecResult> {
  options.signal?.throwIfAborted();
  const result = options.dryRun ? { status: 0, saved: [] } : await runOnCopies(lent, options);
  for (const { ref, transaction } of lent)
    for (const note of transaction?.notes ?? []) options.warn(`${ref.label}: ${note}`);
  return result;
}

async function runOnCopies(lent: readonly Lent[], options: ExecOptions): Promise<ExecResult> {
  const files = lent.map(({ ref, plaintext, write }, i) => ({
    name: join(String(i + 1), basename(pathOf(ref) ?? (plaintext?.kind === "plan" ? "tfplan" : "terraform.tfstate"))),
    bytes: plaintext?.bytes,
    storeAt: write && destinationOf(ref),
  }));
  const scratch = await makeScratch(files, (lent[0] as Lent).ref.claim.deployment.inputs.env);
  const paths = files.map(({ name }) => join(scratch.folder, name));
  let keep = false;
  try {
    const status = await options.run(paths, scratch);
    const edits: Edit[] = [];
    for (const [i, { ref, plaintext, write }] of lent.entries()) {
      const path = paths[i] as string;
      const bytes = await readIfPresent(path, `the copy of ${ref.label}`, MAX_STORED_BYTES).catch((error: unknown) => {
        if (write) throw new NoRescue(scratch.folder, error);
        return undefined;
      });
      const same = plaintext ? bytes !== undefined && sameBytes(bytes, plaintext.bytes) : !bytes || isEmpty(bytes);
      if (!same && write) edits.push({ ref, write, before: plaintext, bytes: bytes ?? new Uint8Array() });
      else if (!same && bytes)
        options.warn(`${ref.label}: the command changed its copy, and only --write stores a changed state`);
    }
    const saved = await saveEdits(edits, { store: status === 0, folder: scratch.folder });
    for (const change of saved) options.report(change);
    return { status, saved };
  } catch (error) {
    keep = error instanceof NoRescue;
    throw error;
  } finally {
    if (!keep) await scratch.remove();
  }
}

/** A later run in any folder may have to print this. */
function destinationOf(ref: StateRef): Destination {
  const { site, inputs } = ref.claim.deployment;
  const [location = "", ...workspace] = locationWords(ref);
  const [, ...push] = commandWords({ ...site, cwd: "" }, inputs, [pathOf(ref) ?? location, ...workspace]);
  return { location: pathOf(ref) ?? ref.label, push };
}
