import { hasCode, refusal } from "../core/errors.ts";
import type { TargetName } from "../core/settings.ts";
import { type Placed, workspaceToWrite } from "../deployments/workspace-keys.ts";
import { alreadyEncrypted, type Engine, type TargetCall } from "../engine/engine.ts";
import type { Sealer } from "../engine/sealer.ts";
import { storedProviders } from "../format/inspect.ts";
import { claimedKind, isEnvelope, type Plaintext, type Recognised } from "../format/recognise.ts";
import type { StateRef } from "../inventory/reference.ts";
import { type Contents, hasPrimaryKey } from "./contents.ts";
import { type Copy, opaque } from "./copies.ts";
import type { WriteCall } from "./intent.ts";
import { checkNewKey } from "./rules/new-key.ts";

/** The key that a file is to get. It has passed the rules, and is not made yet. */
export interface ChosenKey {
  readonly workspace: string | undefined;
  readonly warnings: readonly string[];
  /** A fresh one on every call. */
  make(): Promise<Sealer>;
}

/** Decides whose key one file gets, and makes it. No other code asks an engine for a key to write with. */
export class KeyMaker {
  readonly #ref: StateRef;
  readonly #call: WriteCall;
  #early: Promise<{ engine: Engine; target: TargetName; sealer: Sealer } | undefined> | undefined;

  constructor(ref: StateRef, call: WriteCall) {
    this.#ref = ref;
    this.#call = call;
  }

  /** So that no lock is held while someone types a variable, or a pipe waits. Errors come up again in place. */
  async evaluateAhead(): Promise<void> {
    const { deployment, workspace } = this.#ref.claim;
    try {
      const engine = await deployment.keys(workspace);
      await engine.setup.method((await engine.requireTarget(this.#call.target ?? "state")).methods[0]);
    } catch {
      this.#call.signal?.throwIfAborted();
    }
  }

  /** Makes the key that `file` will probably get. If the guess fails, `choose` says why. */
  start(file: Recognised): void {
    const { claim } = this.#ref;
    const target = this.#call.target ?? claimedKind(file);
    const guess = async (): Promise<{ engine: Engine; target: TargetName; sealer: Sealer }> => {
      const engine = await claim.deployment.keys(await workspaceToWrite(claim, target, this.#call), onlyEntry(file));
      return { engine, target, sealer: await engine.sealer(target, this.#call) };
    };
    this.#early = guess().catch(() => undefined);
  }

  /** Resolves once nothing is being made. */
  async settled(): Promise<void> {
    await this.#early;
  }

  /** The key for a state or plan that takes the place of `current`. `source` is the file that it came in. */
  async choose(kind: Plaintext["kind"], current: Contents | undefined, source?: Recognised): Promise<ChosenKey> {
    const call = this.#call;
    const { claim } = this.#ref;
    const target = call.target ?? kind;
    const isProven = hasPrimaryKey(current) && (call.target !== undefined || current?.plaintext?.kind === kind);
    const placed = { ...claim, workspace: current?.decrypted?.workspace ?? claim.workspace };
    // What the primary method opened needs no workspace: any that gives this key is the right one.
    const workspace = isProven ? placed.workspace : await workspaceToWrite(placed, target, call);
    const storedName = onlyEntry(current?.file) ?? openedEntry(current) ?? onlyEntry(source);
    const engine = await claim.deployment.keys(workspace, storedName);
    const warnings = isProven
      ? []
      : await checkNewKey({ ref: this.#ref, current, kind, target, workspace, engine }, call);
    return { workspace, warnings, make: () => this.#make(engine, target) };
  }

  /** Makes ready to keep `current`, encrypted. `key` is the one that its successor gets, if that is encrypted. */
  async copyOf(current: Contents, key: ChosenKey | undefined): Promise<() => Promise<Copy>> {
    const { stored, plaintext } = current;
    // An envelope stays as it is, unless it opened under an old key that today's can replace.
    if (isEnvelope(stored) && (!plaintext || !key || hasPrimaryKey(current)))
      return async () => ({ envelope: stored, plaintext });
    const sealer = await (key ? key.make() : this.#keyForCopy(current));
    // What is damaged is wrapped whole, for `decrypt --raw`.
    return async () => ({ envelope: await sealer.seal(plaintext ?? opaque(stored)), plaintext });
  }

  async #keyForCopy(current: Contents): Promise<Sealer> {
    try {
      const { claim } = this.#ref;
      const engine = await claim.deployment.keys(
        await workspaceToWrite(claim, "state", this.#call),
        onlyEntry(current.file),
      );
      return await engine.sealer("state", this.#call);
    } catch (error) {
      if (!hasCode(error, "config", "missing-variable", "refused")) throw error;
      throw refusal(
        `it holds a state, and there is no key to keep a copy of that state under (${error.message})`,
        "move it away first, or name another file",
      );
    }
  }

  async #make(engine: Engine, target: TargetName): Promise<Sealer> {
    const early = await this.#early;
    this.#early = undefined;
    return early?.engine === engine && early.target === target ? early.sealer : engine.sealer(target, this.#call);
  }
}

/** Seals what goes to no store: to standard output, or to a file that is nobody's state. */
export async function sealLoose(placed: Placed, file: Recognised, call: TargetCall): Promise<Uint8Array> {
  if (file.kind === "envelope") throw alreadyEncrypted();
  const engine = await placed.deployment.keys(await workspaceToWrite(placed, call.target ?? file.kind, call));
  return engine.encrypt(file, call);
}

/** OpenTofu finds a file's key by its provider's name, so a passphrase flag keeps the name that the file has. */
function onlyEntry(file: Recognised | undefined): string | undefined {
  const entries = pbkdf2Entries(file);
  return entries.length === 1 ? entries[0] : undefined;
}

/** OpenTofu 1.9 lists every configured provider in a file. */
function openedEntry(current: Contents | undefined): string | undefined {
  return pbkdf2Entries(current?.file).find((name) => name === current?.decrypted?.metaKey);
}

function pbkdf2Entries(file: Recognised | undefined): string[] {
  const providers = file?.kind === "envelope" ? storedProviders(file.meta) : [];
  return providers.flatMap(({ name, type }) => (type === "pbkdf2" ? [name] : []));
}
