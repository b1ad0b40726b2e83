import { encodeBase64 } from "../../core/base64.ts";
import { hasCode, TofucryptError } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import type { Secret } from "../../core/secret.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { tryRecipe } from "../../deployments/key-recipe.ts";
import { isEnvelope } from "../../format/recognise.ts";
import { unloadedFiles } from "../../inventory/owning/variable-files.ts";
import { storedAs } from "../../inventory/read.ts";
import { backendRef, type StateRef } from "../../inventory/reference.ts";
import { type Found, hasPrimaryKey, open } from "../contents.ts";
import type { RunView } from "../goal.ts";
import type { Key } from "../key.ts";
import type { Task } from "../worklist.ts";

// Plaintext takes any key, so a mistyped passphrase shows only in the states that were encrypted before.

/** Each state costs a derivation for every key that is tried on it, and a wrong key fails on the first few as on all. */
const MAX_STATES_TRIED = 5;

const CHECK_THE_KEY =
  "check the passphrase and the variables. Give an old key with a --from flag. If each workspace has a key of its own, declare them in a manifest";

/** What the encrypted states of each deployment say of its keys. */
export class KeyEvidence {
  readonly #run: RunView;
  readonly #inRun = new Map<Deployment, Task[]>();
  readonly #closed = new Map<Deployment, Promise<StateRef | undefined>>();
  /** The passphrases that have opened something. */
  readonly #tried = new Set<string>();
  #suspects: Promise<Map<string, StateRef>> | undefined;

  constructor(run: RunView, drafts: readonly Task[]) {
    this.#run = run;
    for (const task of drafts) {
      memo(this.#inRun, task.ref.claim.deployment, () => []).push(task);
      this.#note(task.found);
    }
  }

  isUntried(key: Key | undefined): boolean {
    return (
      key?.recipe.passphrase !== undefined &&
      !key.source?.hasPrimaryKey &&
      !this.#tried.has(idOf(key.recipe.passphrase))
    );
  }

  async concerns({ ref, found, actions }: Task, key: Key): Promise<Concern[]> {
    const { deployment, recipe } = key;
    if (actions.some(({ op }) => op === "archive-version")) {
      const inUse = this.#inRun.get(deployment)?.filter((task) => task.ref.claim.live && task.found) ?? [];
      if (inUse.length > 0 && !inUse.some((task) => hasPrimaryKey(task.found))) {
        const message = "it was deleted, and the configured key opens none of its deployment's states in use";
        return [{ code: "key-unproven", message, hint: "run `tofucrypt migrate` first" }];
      }
      if (this.isUntried(key) && !(await this.#isProvenOutsideRun(key))) {
        const message =
          "it was deleted, and its last versions would be kept only under a passphrase that has opened nothing";
        return [
          { code: "key-unproven", message, hint: "make sure that the passphrase is the one in your secret store" },
        ];
      }
    }
    // If an old key opened the file, the inputs are its own. Replacing a file that does not open has another stop.
    if (!ref.slot || found?.opened || found?.error || key.source?.hasPrimaryKey || this.#opensAny(deployment))
      return [];
    // A workspace's own variable file is what its tofu gets too, and the other workspaces' files may not be here.
    const origins = await Promise.all(recipe.variables.map((name) => deployment.root.originOf(name)));
    if (deployment.inputs.workspace && origins.some(({ file, declared }) => file && !declared)) return [];
    const own = await this.#closedStateOf(deployment);
    if (own) {
      const message = `no key of this run opens ${own.label}, an encrypted state of the same deployment`;
      return [{ code: "key-unproven", message, hint: CHECK_THE_KEY }];
    }
    const other =
      recipe.passphrase && this.isUntried(key) && (await this.#suspectPassphrases()).get(idOf(recipe.passphrase));
    if (!other) return [];
    const message = `its passphrase should open ${other.label} too, but opens no state at all`;
    return [{ code: "key-unproven", message, hint: CHECK_THE_KEY }];
  }

  async #isProvenOutsideRun(key: Key): Promise<boolean> {
    await this.#closedStateOf(key.deployment);
    return !this.isUntried(key);
  }

  #opensAny(deployment: Deployment): boolean {
    return this.#inRun.get(deployment)?.some(({ found }) => found?.opened && found.kind === "state") === true;
  }

  /** One of its encrypted states, if it has any and nothing that we know of opens one. */
  #closedStateOf(deployment: Deployment): Promise<StateRef | undefined> {
    return memo(this.#closed, deployment, async () => {
      const closed = this.#closedInRun(deployment);
      for await (const ref of this.#statesOutsideRun(deployment)) {
        if (closed.length >= MAX_STATES_TRIED) break;
        const found = await this.#tryOn(ref, deployment);
        if (found?.opened) return undefined;
        if (hasCode(found?.error, "wrong-key")) closed.push(ref);
      }
      if (closed.length === 0) return undefined;
      // Each environment may have its key in a variable file of its own.
      for (const other of await unloadedFiles(deployment.own(), () => true, this.#run))
        for (const ref of closed.slice(0, MAX_STATES_TRIED))
          if ((await this.#tryOn(ref, other.deployment))?.opened) return undefined;
      return closed[0];
    });
  }

  /** Only a file whose place shows a workspace is known to be the deployment's own. */
  #closedInRun(deployment: Deployment): StateRef[] {
    return (this.#inRun.get(deployment) ?? []).flatMap(({ ref, found }) =>
      ref.claim.workspace && found?.kind === "state" && hasCode(found.error, "wrong-key") ? ref : [],
    );
  }

  /** A backend that cannot be listed gives no evidence. The states that the run works on have errors of their own. */
  async *#statesOutsideRun(deployment: Deployment): AsyncGenerator<StateRef> {
    const { discovery, call } = this.#run;
    const tasks = this.#inRun.get(deployment) ?? [];
    const isWhole = !discovery.filtered && discovery.deployments.includes(deployment);
    if (isWhole || tasks.every(({ ref }) => ref.claim.basis === "url")) return;
    try {
      if (deployment.site.localOnly && (await deployment.backend.type()) !== "local") return;
      const [store, inRun] = [await deployment.backend.store(), new Set(tasks.map(({ ref }) => ref.label))];
      for await (const listed of store.list(call)) {
        const ref = backendRef(store, listed, deployment);
        if (ref.claim.live && deployment.covers(listed.workspace) && !inRun.has(ref.label)) yield ref;
      }
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
    }
  }

  async #tryOn({ read, claim }: StateRef, deployment: Deployment): Promise<Found | undefined> {
    const { signal } = this.#run.call;
    try {
      const bytes = await read({ signal });
      if (!bytes || !isEnvelope(bytes)) return undefined;
      return this.#note((await open({ ...claim, deployment }, storedAs(bytes), { signal }))?.found);
    } catch (error) {
      if (error instanceof TofucryptError) return undefined;
      throw error;
    }
  }

  /** The passphrases that other deployments of the run are given, and that fail on their states. */
  #suspectPassphrases(): Promise<Map<string, StateRef>> {
    const find = async (): Promise<Map<string, StateRef>> => {
      const suspects = new Map<string, StateRef>();
      for (const deployment of this.#inRun.keys()) {
        if (this.#opensAny(deployment) || this.#closedInRun(deployment).length === 0) continue;
        const closed = await this.#closedStateOf(deployment);
        const recipe = closed && (await tryRecipe(deployment, closed.claim.workspace, "state"));
        if (closed && !(recipe instanceof TofucryptError) && recipe?.passphrase)
          suspects.set(idOf(recipe.passphrase), closed);
      }
      return suspects;
    };
    this.#suspects ??= find();
    return this.#suspects;
  }

  #note(found: Found | undefined): Found | undefined {
    if (found?.opened?.passphrase) this.#tried.add(idOf(found.opened.passphrase));
    return found;
  }
}

function idOf(passphrase: Secret): string {
  return encodeBase64(passphrase.reveal());
}
