import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { changeAsText } from "../../config/block-change.ts";
import { PLAINTEXT } from "../../config/key-ring.ts";
import { usageError } from "../../core/errors.ts";
import { asNote, type Concern, type Finding, Findings, fails, Stopped } from "../../core/findings.ts";
import { forAll } from "../../core/for-all.ts";
import { memo } from "../../core/memo.ts";
import { realPath } from "../../core/paths.ts";
import { type Accepting, acceptanceOf, findingsFor } from "../../deployments/acceptance.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { nameOfReader } from "../../inventory/owning/readers.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import { readerConcerns } from "../../preflight/checks/readers.ts";
import { checkWritable, saveEdits } from "../../transaction/config-files.ts";
import { MISSED_DEPLOYMENTS, noteCoverage, noteGaps } from "../report.ts";
import { unifiedDiff } from "./diff.ts";
import type { Draft } from "./draft.ts";
import { foreignKey, foreignLinks, giveForeignKey } from "./foreign-states.ts";
import { type Home, isEditable, isPlaintext, ownKeys } from "./home.ts";
import { type Find, findNeeds, type KeyNeed } from "./needs.ts";
import { checkName, groupText, type KeyRequest, newKey } from "./new-key.ts";
import { prove } from "./prove.ts";
import { allowPlaintext, giveKey, lackingKey, type Raised, takeKey } from "./readers.ts";
import { addKey, dropUnused, removeKey, unknownKey, useKey } from "./steps.ts";
import { type Survey, survey } from "./survey.ts";
import { dropVariables } from "./variables.ts";
import { checkBlocks, checkForeignReaders, checkSharers, checkStates, confirmUnits } from "./verify.ts";
import { wayBackConcerns } from "./way-back.ts";

// `key add`, `key use` and `key remove`. A step surveys the fleet, works out a change for each `encryption` block,
// splices those into a draft of the files, and evaluates the draft. Only if nothing speaks against it are files saved.

export type Step = ({ readonly step: "add" } & KeyRequest) | { readonly step: "use" | "remove"; readonly name: string };

export interface KeyChange {
  readonly files: readonly {
    readonly location: string;
    readonly outcome: "created" | "edited" | "deleted";
    /** A unified diff, in which the values that may be secret are hidden. */
    readonly diff: string;
  }[];
  /** The new variables. Each pipeline of those deployments needs a value before it gets the change. */
  readonly variables: readonly {
    readonly name: string;
    readonly description: string;
    readonly deployments: readonly string[];
  }[];
  /** The variables that are no longer declared. */
  readonly removedVariables: readonly string[];
  /** The blocks that could not be edited, each with the text that it needs. */
  readonly byHand: readonly {
    readonly location: string;
    readonly deployments: readonly string[];
    readonly text: string;
  }[];
  /** The new primary key is a passphrase that has opened nothing yet. */
  readonly hasUntriedPassphrase: boolean;
  /** A stop among them names what was not covered, and held nothing back. */
  readonly findings: readonly Finding[];
}

export interface StepCall extends BatchOptions, Accepting {
  readonly dryRun?: boolean | undefined;
  readonly strict?: boolean | undefined;
  readonly find: Find;
  /** An inventory that has read no file yet. */
  fresh(): Promise<Inventory>;
  /** Runs `save`, or throws to leave every file as it is. */
  saving(change: KeyChange, save: () => Promise<void>): Promise<void>;
}

/** What a step has worked out. */
interface Planned {
  readonly draft: Draft;
  readonly raised: readonly Raised[];
  readonly findings?: readonly Finding[];
  readonly hasUntriedPassphrase?: boolean;
}

export async function changeKeys(inventory: Inventory, step: Step, call: StepCall): Promise<KeyChange> {
  checkName(step.name);
  const fleet = await survey(inventory, await call.find(inventory, { mayBeEmpty: true }), call);
  const planned = await (step.step === "add"
    ? add(fleet, step, call)
    : { use, remove }[step.step](fleet, step.name, call));
  const { draft, hasUntriedPassphrase = false } = planned;
  const findings = findingsFor(inventory, call);
  for (const raised of [...planned.raised, ...(await checkSharers(fleet))]) findings.add(...raised);
  // A deployment that we missed may load an edited file. A further fallback does it no harm, but a new primary may.
  if (step.step === "use") noteCoverage(findings, { ...fleet.discovery, stateless: [] }, MISSED_DEPLOYMENTS);
  if (step.step !== "remove") noteGaps(findings, fleet.unchecked);
  const all = (): Finding[] => [...findings.list(), ...(planned.findings ?? [])];
  const [stop, ...more] = all().filter((finding) => fails(finding, call.strict));
  if (stop) throw new Stopped([stop, ...more]);

  if (step.step === "add") noteCoverage(findings, { ...fleet.discovery, stateless: [] }, MISSED_DEPLOYMENTS);
  const { changed } = fleet.homes;
  const byHand = changed.flatMap((home) => byHandOf(home, findings));
  const change: KeyChange = {
    files: draft.edits.map((edit) => ({
      location: edit.label,
      outcome: edit.before === undefined ? "created" : edit.after === undefined ? "deleted" : "edited",
      diff: unifiedDiff(edit),
    })),
    ...variablesOf(changed),
    ...{ byHand, hasUntriedPassphrase, findings: all() },
  };
  const { writes } = draft;
  await checkWritable(writes);
  if (!call.dryRun && writes.length > 0)
    await call.saving(change, () => saveEdits(writes, () => confirmUnits(fleet, draft, call.fresh)));
  return change;
}

async function add(fleet: Survey, request: KeyRequest, call: StepCall): Promise<Planned> {
  const { homes, owners, inventory, links } = fleet;
  const { name, compat, recipients, readersOf } = request;
  const { plugins } = fleet.runtime;
  const key = await (readersOf === undefined ? newKey(request, plugins) : foreignKey(request, readersOf, plugins));
  const groupFile = key?.groupFile && realPath(resolve(inventory.site.folder, key.groupFile));
  const isNewGroup = groupFile && !existsSync(groupFile);
  if (groupFile && !isNewGroup && recipients)
    throw usageError(
      `${key.groupFile} exists already, so --recipient would have no effect`,
      "add a recovery block to that file",
    );
  const isForeign = key !== undefined && readersOf !== undefined;
  if (isNewGroup && isForeign) throw usageError(`there is no ${key.groupFile}`, "copy the owner's group file there");
  // Both these forms of the command are meant to leave no reader without its key.
  const foreign = isForeign || (!key && name !== PLAINTEXT) ? foreignLinks(fleet, readersOf) : [];
  if (isForeign) await giveForeignKey(foreign, key);
  else for (const home of owners) await addKey(home, name, key);
  if (name === PLAINTEXT) allowPlaintext(fleet);
  const isRead = !isForeign && name !== PLAINTEXT && links.some(({ owner }) => owner);
  const raised = isRead ? await giveKey(fleet, await homes.draft(), name, compat) : [];
  for (const { reader, home, owner } of isRead ? links : [])
    if (owner && !home) raised.push([asNote(onTerraform(reader)), { location: reader.state }]);
  const draft = await homes.draft();
  if (isNewGroup) {
    const text = await groupText(recipients);
    draft.edit(groupFile, () => text);
  }
  raised.push(
    ...(await checkBlocks(fleet, draft, call)),
    ...(await checkStates(fleet, draft, "tofu-would-fail", call)),
    ...(await checkForeignReaders(foreign, draft, call)),
  );
  return { draft, raised };
}

async function use(fleet: Survey, name: string, call: StepCall): Promise<Planned> {
  const { homes, owners, inventory } = fleet;
  for (const home of owners) useKey(home, name);
  if (name === PLAINTEXT) allowPlaintext(fleet);
  const draft = await homes.draft();
  const edited = owners.filter(({ place, change }) => isEditable(place) && change.chains.has("state"));
  const raised = await checkBlocks(fleet, draft, call);
  const lacking = lackingKey(fleet, name).filter(({ owner }) => owner?.home.change.chains.has("state"));
  for (const { reader, home } of lacking) {
    const verdict = { kind: "cannot", reason: "no method in its remote_state_data_sources has that key" } as const;
    const [concern] = home ? readerConcerns(reader, verdict, "would not be able to open it") : [onTerraform(reader)];
    raised.push([concern as Concern, { location: reader.state }]);
  }
  if (name === PLAINTEXT) raised.push(...wayBackConcerns(fleet));
  const acceptance = acceptanceOf(inventory, call);
  const isStopped = raised.some((each) => fails(new Findings(acceptance).judge(...each), false));
  if (isStopped || edited.length === 0) return { draft, raised };
  const revised = { ...inventory, deployments: inventory.deployments.revised(draft.revise) };
  const changed = new Set(edited.flatMap(({ deployments }) => deployments.map((each) => each.name)));
  const discovery = await call.find(revised, { mayBeEmpty: true });
  return { draft, raised, ...(await prove(revised, discovery, { name, changed }, { ...call, acceptance })) };
}

async function remove(fleet: Survey, name: string, call: StepCall): Promise<Planned> {
  const { homes, owners, inventory } = fleet;
  for (const home of owners) removeKey(home, name);
  const kept = await takeKey(fleet, name, call);
  const touched = [...new Set([...owners, ...homes.changed])];
  await forAll(touched, (home) => dropVariables(homes, home, dropUnused(home, name)));
  const isKnown = name === PLAINTEXT || homes.changed.length > 0 || kept.length > 0;
  if (!isKnown) throw unknownKey(name, owners);
  const draft = await homes.draft();
  const raised = await checkBlocks(fleet, draft, call);
  const inUse = (location: string, message: string, hint: string | undefined, deployment?: string | null): void =>
    void raised.push([
      { code: "key-in-use", message, hint },
      { location, deployment },
    ]);

  for (const [{ reader, home }, key] of kept) {
    const message = `${nameOfReader(reader)} reads it, and ${key.name === name ? `still needs ${name}` : `may need ${key.name}`}`;
    if (home && ownKeys(home).includes(key) && owners.includes(home) && name !== PLAINTEXT)
      inUse(reader.state, message, "move that state to another key, and remove this one there too");
    else
      raised.push([
        { code: "left-as-is", message: `${message}, which stays in its remote_state_data_sources` },
        { location: reader.state },
      ]);
  }
  const losing = owners.filter(({ change }) => change.chains.has("state") || change.chains.has("plan"));
  if (losing.length > 0) {
    const { all, gaps } = await findNeeds(inventory, call.find, losing, { ...call, isDeep: name !== PLAINTEXT });
    for (const { location, kind, key, deployment } of all)
      if (key === name)
        inUse(
          location,
          name === PLAINTEXT ? "it is still plaintext" : `it still needs the key ${name}`,
          adviceOn(kind, losing),
          deployment,
        );
    for (const { location, reason, hint } of gaps)
      inUse(location, `it may need ${name}, and was not covered: ${reason}`, hint);
  }
  if (!raised.some(([{ code }]) => code === "key-in-use"))
    raised.push(...(await checkStates(fleet, draft, "key-in-use", call)));
  return { draft, raised };
}

function adviceOn(kind: KeyNeed["kind"], homes: readonly Home[]): string {
  if (kind === "elsewhere") return "`tofucrypt audit` says how to remove it";
  if (!homes.every(({ ring }) => isPlaintext(ring.chains.get("state")?.[0] ?? "")))
    return `run \`tofucrypt ${kind === "version" ? "scrub" : "migrate"}\` first`;
  return "run `tofucrypt migrate --to-plaintext` first. Old versions and archive copies stay encrypted, and only this key opens them";
}

function onTerraform(reader: Parameters<typeof nameOfReader>[0]): Concern {
  return {
    code: "reader-locked-out",
    message: `${nameOfReader(reader)} reads it, and stays on Terraform, which cannot open an encrypted state`,
    hint: "point it at a copy from `tofucrypt output --format state`: see docs/leaving-terraform.md",
  };
}

function byHandOf({ place, deployments, change, ring }: Home, findings: Findings): KeyChange["byHand"] {
  if (isEditable(place)) return [];
  const message = `its encryption block ${place.reason}, so it was not edited`;
  for (const { name } of deployments)
    findings.add(
      { code: "not-covered", message, hint: `make the change in ${place.label} by hand` },
      { location: name, deployment: name },
    );
  // Its chains are not known, so they cannot be written out.
  const text = ring.computed
    ? `${changeAsText({ ...change, chains: new Map() })}\n# Change the methods of state and plan to match.`
    : changeAsText(change);
  return [{ location: place.label, deployments: deployments.map(({ name }) => name), text }];
}

function variablesOf(homes: readonly Home[]): Pick<KeyChange, "variables" | "removedVariables"> {
  const variables = new Map<string, { name: string; description: string; deployments: string[] }>();
  const removed = new Set<string>();
  for (const { change, paths, deployments, removedElsewhere } of homes) {
    for (const { name, description } of change.variables.values()) {
      if (paths.has(name)) continue;
      const { deployments: names } = memo(variables, `${name} ${description}`, () => ({
        name,
        description,
        deployments: [],
      }));
      names.push(...deployments.map((each) => each.name));
    }
    for (const address of [change.removed, ...removedElsewhere.values()].flatMap((some) => [...some]))
      if (address.startsWith("var.")) removed.add(address.slice("var.".length));
  }
  return { variables: [...variables.values()], removedVariables: [...removed] };
}
