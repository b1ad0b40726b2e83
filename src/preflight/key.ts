import { refusal, TofucryptError } from "../core/errors.ts";
import { once } from "../core/memo.ts";
import type { GroupFacts } from "../core/secret.ts";
import type { Metadata, TargetName } from "../core/settings.ts";
import type { Deployment, OpenEngine } from "../deployments/deployment.ts";
import { type KeyRecipe, recipeOf, tryRecipe } from "../deployments/key-recipe.ts";
import { workspaceToWrite } from "../deployments/workspace-keys.ts";
import type { Engine, TargetCall } from "../engine/engine.ts";
import { type Names, namesByType, underNames } from "../engine/names.ts";
import { makeSealer, type Sealer } from "../engine/sealer.ts";
import { type MethodNode, providersOf } from "../engine/setup.ts";
import { storedProviders } from "../format/inspect.ts";
import { plannedWorkspace } from "../format/plan-file.ts";
import { claimedKind, type Plaintext, type Recognised } from "../format/recognise.ts";
import type { Claim } from "../inventory/reference.ts";
import { type Found, hasPrimaryKey } from "./contents.ts";

/** The primary key of one target, in one workspace of a deployment. */
export interface ConfiguredKey {
  readonly deployment: Deployment;
  readonly workspace: string | undefined;
  readonly target: TargetName;
  readonly engine: Engine;
  readonly recipe: KeyRecipe;
}

/** A configured key as a worklist keeps it, while its deployment is closed. */
export interface KeptKey extends Omit<ConfiguredKey, "engine"> {
  readonly engine: OpenEngine;
}

/** The key that one file is to get. */
export interface Key extends KeptKey {
  readonly kind: Plaintext["kind"];
  /** The primary method did not open what is there, so nothing shows yet that this key is the file's own. */
  readonly isNew: boolean;
  /** The envelope that the content came in. If this key opened it, the key has no typo. */
  readonly source: Source | undefined;
  /** A passphrase flag writes a provider name that no file and no flag gave. */
  readonly guessesName: boolean;
  /** For a state at a URL: the names that its providers have in the file, where the configuration has others. */
  readonly names: Names | undefined;
  /** Makes the key on the first call, and gives the same one afterwards. */
  sealer(): Promise<Sealer>;
}

/** A key that is being made while the old one is still recovered. */
export type EarlyKey = Promise<{ method: MethodNode; sealer: Promise<Sealer> } | undefined>;

/** The envelope that a state came in. */
export interface Source {
  readonly meta: Metadata;
  readonly hasPrimaryKey: boolean;
  /** Only the recovery key opened it, as it does a backup. */
  readonly isByRecovery: boolean;
  readonly wrongPassphrases: GroupFacts["wrongPassphrases"];
}

export interface Wanted {
  /** What is to be encrypted. Only a plan's bytes are looked at. */
  readonly content: Pick<Plaintext, "kind"> & Partial<Plaintext>;
  /** The file that it takes the place of. */
  readonly found: Found | undefined;
  readonly source?: Source | undefined;
  readonly early?: EarlyKey | undefined;
}

/** A plan that records another workspace than `--workspace`. In a batch that flag selects, so this is no failure. */
export class OtherWorkspace extends TofucryptError {
  readonly workspace: string;

  constructor(workspace: string) {
    super("refused", `it was planned in the workspace ${workspace}`, {
      hint: "give the --workspace that fits this file",
    });
    this.workspace = workspace;
  }
}

/** Decides whose key a file gets. No other code chooses a key for a store. */
export async function chooseKey(claim: Claim, wanted: Wanted, call: TargetCall): Promise<Key> {
  const { content, found, source, early } = wanted;
  const { deployment } = claim;
  const { kind } = content;
  const target = call.target ?? kind;
  const isNew = !hasPrimaryKey(found) || (call.target === undefined && found?.kind !== kind);
  const placed = { ...claim, workspace: found?.opened?.workspace ?? claim.workspace };
  // What the primary method opened needs no workspace: any that gives this key is the right one.
  const workspace = isNew ? await workspaceToWrite(placed, target, call) : placed.workspace;
  // OpenTofu 1.9 lists every configured provider in a file, so there the one that opened it counts.
  const openedName = pbkdf2Names(found?.meta).find((name) => name === found?.opened?.metaKey);
  const storedName = onlyName(found?.meta) ?? openedName ?? onlyName(source?.meta);
  const engine = await deployment.keys(workspace, storedName);
  const recipe = await recipeOf(engine, target);
  if (!recipe) throw await engine.whyNoKey(target);

  const { passphrase, keyName } = deployment.inputs;
  const guessesName = passphrase !== undefined && keyName === undefined && storedName === undefined;
  const key = {
    deployment,
    workspace,
    target,
    engine,
    recipe,
    kind,
    isNew,
    guessesName,
    names: keepsNames(claim) ? await namesToKeep(engine, target, found) : undefined,
    source,
  };
  if (isNew) {
    await checkWorkspace(claim, key, content, call);
    await checkTarget(claim, key);
  }
  const method = await engine.primary(target);
  const sealer = sealerOf(key.names ? underNames(method, key.names) : method, early, call);
  return { ...key, engine: deployment.keysLater(workspace, storedName), sealer };
}

/** Starts to make the key that `file` will probably get. If the guess fails, `chooseKey` says why. */
export function startKey(claim: Claim, file: Recognised, call: TargetCall): EarlyKey {
  if (keepsNames(claim)) return Promise.resolve(undefined);
  const target = call.target ?? claimedKind(file);
  return makeEarly(claim, target, file.kind === "envelope" ? onlyName(file.meta) : undefined, call).catch(
    () => undefined,
  );
}

async function makeEarly(claim: Claim, target: TargetName, name: string | undefined, call: TargetCall): EarlyKey {
  const engine = await claim.deployment.keys(await workspaceToWrite(claim, target, call), name);
  const method = await engine.primary(target);
  const sealer = makeSealer(method, call);
  await sealer.catch(() => {});
  return { method, sealer };
}

/** The key comes from the very method that the checks see, and never from a later evaluation. */
function sealerOf(method: MethodNode, early: EarlyKey | undefined, call: TargetCall): Key["sealer"] {
  return once(async () => {
    const made = await early;
    return made?.method === method ? made.sealer : makeSealer(method, call);
  });
}

/** Throws if the key is that of a workspace which the file cannot be of, since nobody would know later which key to try. */
async function checkWorkspace(
  claim: Claim,
  { workspace, engine }: ConfiguredKey,
  { kind, bytes }: Wanted["content"],
  call: TargetCall,
): Promise<void> {
  if (!workspace || !engine.sawWorkspace() || claim.isLoose) return;
  const planned = kind === "plan" && bytes ? plannedWorkspace(bytes) : undefined;
  if (planned && planned !== workspace) throw new OtherWorkspace(planned);
  if (planned || claim.workspace) return;
  const { names } = await claim.deployment.workspaces(call);
  if (names.includes(workspace)) return;
  throw refusal(
    `its key depends on the workspace, and no workspace ${workspace} was found`,
    `there are ${names.slice(0, 20).join(", ")}. If the name is right, select it with TF_WORKSPACE too`,
  );
}

/** OpenTofu opens a state with the state's methods alone. */
async function checkTarget({ live }: Claim, { deployment, target, workspace, recipe }: ConfiguredKey): Promise<void> {
  if (!live || target === "state" || deployment.inputs.passphrase) return;
  const forState = await tryRecipe(deployment, workspace, "state");
  if (forState && !(forState instanceof TofucryptError) && forState.equals(recipe)) return;
  throw refusal(
    `it is a state in use, and --target ${target} gives another key than the state block`,
    "leave --target out",
  );
}

/** The `tofu` of a state that no module here owns is known only by what it wrote. */
function keepsNames({ basis, deployment }: Claim): boolean {
  return basis === "url" && !deployment.inputs.passphrase;
}

async function namesToKeep(engine: Engine, target: TargetName, found: Found | undefined): Promise<Names | undefined> {
  const { meta, opened } = found ?? {};
  // A configuration that has the file's own name is its module's, and says which name comes next.
  if (!meta || (opened && !opened.usedOldKey && !opened.isByType)) return undefined;
  const method = await engine.primary(target);
  const [nearest] = providersOf(method, "decryption");
  const used = opened?.metaKey ?? (nearest && meta.has(nearest.block.metaKey) ? nearest.block.metaKey : undefined);
  const all = namesByType(method, meta);
  const same = all.find((names) => names.get(nearest?.block.metaKey ?? "") === used);
  return same ?? (used === nearest?.block.metaKey ? undefined : all[0]);
}

/** OpenTofu finds a file's key by its provider's name, so a passphrase flag keeps the name that the file has. */
function onlyName(meta: Metadata | undefined): string | undefined {
  const names = pbkdf2Names(meta);
  return names.length === 1 ? names[0] : undefined;
}

function pbkdf2Names(meta: Metadata | undefined): string[] {
  return (meta ? storedProviders(meta) : []).flatMap(({ name, type }) => (type === "pbkdf2" ? [name] : []));
}
