import { TofucryptError } from "../../core/errors.ts";
import { asNote, type Concern, type Findings } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import { isUnencrypted, type PluginBlock } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { weakness } from "../../engine/check.ts";
import { isEmpty, type Recognised, recognise } from "../../format/recognise.ts";
import { type RecordedRead, recordedReads } from "../../format/remote-reads.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import {
  findReaders,
  nameOfReader,
  type Reader,
  type Readers,
  statesReadBy,
  tryReader,
  unchecked,
} from "../../inventory/owning/readers.ts";
import { forEachInParallel } from "../../inventory/parallel.ts";
import { gapFor, type NotCovered, type StateRef } from "../../inventory/reference.ts";
import { dependencyConcerns, readerConcerns } from "../../preflight/checks/readers.ts";
import { readByStranger } from "../../preflight/checks/strangers.ts";
import type { AuditOptions } from "./examine.ts";

/**
 * Checks that each `terraform_remote_state` can open the state that it reads. Readers in the configuration are tried as
 * their states are examined. Those that only a state records are tried at the end.
 */
export class ReaderAudit {
  /** The readers that could not be tried. */
  readonly gaps: NotCovered[] = [];
  readonly #inventory: Inventory;
  readonly #discovery: Discovery;
  readonly #options: AuditOptions;
  readonly #configured: Readers;
  readonly #records = new Map<StateRef, readonly RecordedRead[]>();
  /** The unclaimed states that are plaintext, each with the label of a state that it reads. */
  readonly #unclaimedReaders: (readonly [reader: string, state: string])[] = [];
  /** By the labels of the states that were seen. */
  readonly #isEncrypted = new Map<string, boolean>();
  readonly #tried = new Set<string>();
  /** By a deployment's name: the methods that its readers use or may use. */
  readonly methods = new Map<string, Set<string>>();

  private constructor(inventory: Inventory, discovery: Discovery, options: AuditOptions, configured: Readers) {
    this.#inventory = inventory;
    this.#discovery = discovery;
    this.#options = options;
    this.#configured = configured;
  }

  static async of(inventory: Inventory, discovery: Discovery, options: AuditOptions): Promise<ReaderAudit> {
    return new ReaderAudit(inventory, discovery, options, await findReaders(inventory, discovery));
  }

  /** What is wrong for the readers of this file. `content` is the file itself, or what it has opened to. */
  async about(ref: StateRef, file: Recognised, content: Recognised): Promise<Concern[]> {
    const { deployment, live, basis } = ref.claim;
    if (basis === "unclaimed" && ref.slot && file.kind === "state")
      for (const label of await statesReadBy(ref, file.bytes)) this.#unclaimedReaders.push([ref.label, label]);
    const reads = live && content.kind === "state" ? recordedReads(content.bytes) : [];
    if (reads.length > 0) this.#records.set(ref, reads);
    if (live) this.#isEncrypted.set(ref.label, file.kind === "envelope");
    const concerns =
      live && file.kind === "envelope" ? dependencyConcerns(deployment, this.#configured.dependents) : [];
    for (const reader of this.#configured.of.get(ref) ?? []) concerns.push(...(await this.#try(reader, file)));
    // A reader's block may be in TF_ENCRYPTION, which is usually not set where an audit runs without keys.
    return this.#options.noKeys ? concerns.map(asNote) : concerns;
  }

  /** Call it once every file has been examined. */
  async finish(findings: Findings): Promise<void> {
    const { site } = this.#inventory;
    const readers =
      this.#records.size > 0 ? await findReaders(this.#inventory, this.#discovery, this.#records) : this.#configured;
    this.gaps.push(...readers.unchecked);
    const all = [...[...readers.of.values()].flat(), ...readers.outward];
    const rest = all.filter((reader) => !this.#tried.has(nameOfReader(reader)));
    const late = async (reader: Reader): Promise<void> => {
      // Where we do not read the state, any of its reader's methods may be in use.
      const file = site.noKeys || (site.localOnly && !reader.path) ? undefined : await this.#stateOf(reader);
      if (!file) for (const { address } of await chainOf(reader)) this.#uses(reader.deployment, address);
      else
        for (const concern of await this.#try(reader, file))
          findings.add(concern, { location: reader.state, deployment: reader.deployment.name });
    };
    const items = rest.map((reader) => ({ reader, group: nameOfReader(reader) }));
    await forEachInParallel(items, this.#options, ({ reader }) => late(reader));

    for (const [reader, state] of this.#unclaimedReaders)
      if (this.#isEncrypted.get(state)) findings.add(asNote(readByStranger(reader)), { location: state });
    if (this.gaps.length > 0 || this.#discovery.filtered) return;
    for (const { name } of this.#discovery.deployments) {
      const own = all.filter(({ deployment }) => deployment.name === name);
      if (!own.every(({ state }) => this.#isEncrypted.get(state))) continue;
      if ((await Promise.all(own.map(chainOf))).flat().some(isUnencrypted))
        findings.add(weakness(FALLBACK_CAN_GO), { location: name, deployment: name });
    }
  }

  async #stateOf(reader: Reader): Promise<Recognised | undefined> {
    try {
      const bytes = await reader.read(this.#options);
      return bytes && !isEmpty(bytes) ? recognise(bytes) : undefined;
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
      this.gaps.push(gapFor(nameOfReader(reader), `reads ${reader.state}, which could not be tried`, error));
      return undefined;
    }
  }

  async #try(reader: Reader, file: Recognised): Promise<Concern[]> {
    this.#tried.add(nameOfReader(reader));
    this.#isEncrypted.set(reader.state, file.kind === "envelope");
    const verdict = await tryReader(reader, file, this.#options);
    if (verdict.kind === "opens" && verdict.method) this.#uses(reader.deployment, verdict.method);
    if (verdict.kind !== "unchecked") return readerConcerns(reader, verdict, "cannot open it");
    // The keys of a module outside the run need not be here.
    const isOwn = this.#discovery.deployments.some((each) => each.isSameAs(reader.deployment));
    if (!this.#options.noKeys) this.gaps.push({ ...unchecked(reader, verdict.reason), isNote: !isOwn });
    return [];
  }

  #uses({ name }: Deployment, method: string): void {
    memo(this.methods, name, () => new Set()).add(method);
  }
}

const FALLBACK_CAN_GO =
  "every state that it reads is encrypted, so remove the unencrypted method from remote_state_data_sources";

async function chainOf({ deployment, workspace, target }: Reader): Promise<readonly PluginBlock[]> {
  const chain = await deployment
    .keys(workspace)
    .then(({ settings }) => settings.target(target))
    .catch(() => undefined);
  return chain?.methods ?? [];
}
