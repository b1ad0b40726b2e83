import { isDeepStrictEqual } from "node:util";
import { applyChange, type BlockChange, type NewVariable } from "../../config/block-change.ts";
import { type KeyRing, PLAINTEXT, type RingKey } from "../../config/key-ring.ts";
import type { TargetName } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { Draft } from "./draft.ts";

/** Where one `encryption` block is written, or is to be. Deployments that share a file have one home. */
export interface Home {
  readonly place: Place;
  readonly deployments: Deployment[];
  /** As it is before the change. */
  readonly ring: KeyRing;
  readonly change: BlockChange;
  /** The variables in which Terragrunt is to give `tofu` a file's absolute path, since `tofu` runs in a cache. */
  readonly paths: Map<string, string>;
  /** The variables and local values that go from other files than the block's, by their files. */
  readonly removedElsewhere: Map<string, Set<string>>;
}

export type Place = Editable | Obstacle;

export interface Editable {
  /** The file that has the block's text. */
  readonly path: string;
  /** The file that has the units' `generate` block for it. */
  readonly wiring?: string | undefined;
  write(draft: Draft, home: Home): void | Promise<void>;
}

export interface Obstacle {
  /** Where the text is to be put by hand. */
  readonly label: string;
  /** Follows "its encryption block". */
  readonly reason: string;
}

export function isEditable(place: Place): place is Editable {
  return "write" in place;
}

export const OWN_TARGETS = ["state", "plan"] as const;

/** With the change so far. Undefined where the target has no block. */
export function chainOf({ ring, change }: Home, target: TargetName): readonly string[] | undefined {
  const chain = change.chains.get(target) ?? ring.chains.get(target);
  return chain?.length ? chain : undefined;
}

export function setChain({ ring, change }: Home, target: TargetName, methods: readonly string[]): void {
  if (isDeepStrictEqual(ring.chains.get(target) ?? [], methods)) change.chains.delete(target);
  else change.chains.set(target, methods);
}

export function targetsOf({ ring, change }: Home): TargetName[] {
  return [...new Set([...ring.chains.keys(), ...change.chains.keys()])];
}

export function isPlaintext(method: string): boolean {
  return method.startsWith("method.unencrypted.");
}

/** The keys of its `state` and `plan` before the change. */
export function ownKeys({ ring }: Home): RingKey[] {
  const methods = new Set(OWN_TARGETS.flatMap((target) => ring.chains.get(target) ?? []));
  return [...methods].flatMap((method) => ring.keys.get(method) ?? []);
}

/** The address of its `unencrypted` method, which is declared if it has none. */
export function plaintextMethod({ ring, change }: Home): string {
  const method = [...ring.keys.keys()].find(isPlaintext) ?? `method.unencrypted.${PLAINTEXT}`;
  if (!ring.keys.has(method)) change.added.set(method, {});
  return method;
}

/** `wanted`, with a number after it if that is taken. */
export function freeName(wanted: string, isTaken: (name: string) => boolean): string {
  for (let i = 1; ; i++) if (!isTaken(i > 1 ? `${wanted}_${i}` : wanted)) return i > 1 ? `${wanted}_${i}` : wanted;
}

export function freeMethod({ ring, change }: Home, name: string): string {
  return freeName(`method.aes_gcm.${name}`, (address) => ring.plugins.has(address) || change.added.has(address));
}

/** The names of the variables that any of its modules declares. */
async function declaredVariables({ deployments }: Home): Promise<Set<string>> {
  const modules = await Promise.all(deployments.map(({ folder }) => folder.module()));
  return new Set(modules.flatMap(({ variables }) => [...variables.keys()]));
}

/** Declares a variable under its name or the next free one, and returns the reference to it. */
export async function declareVariable(home: Home, variable: NewVariable): Promise<string> {
  const declared = await declaredVariables(home);
  const name = freeName(variable.name, (each) => declared.has(each) || home.change.variables.has(each));
  home.change.variables.set(name, { ...variable, name });
  return `var.${name}`;
}

/**
 * Makes the change in an ordinary file. Where variables go from other files too, the key's declaration stays until
 * they are gone, so that the same command finds them again after a kill.
 */
export function writeChange(draft: Draft, path: string, { change, removedElsewhere }: Home): void {
  draft.edit(
    path,
    (source) => applyChange(source, change),
    removedElsewhere.size > 0 ? (source) => applyChange(source, { ...change, removed: new Set() }) : undefined,
  );
}

/** A name for a new file. Terraform ignores a .tofu file, but OpenTofu then ignores the .tf file of the same name. */
export function freeFile(names: readonly string[]): string {
  return `${freeName("encryption", (stem) => names.includes(`${stem}.tf`) || names.includes(`${stem}.tofu`))}.tofu`;
}
