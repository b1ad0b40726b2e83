import { resolve } from "node:path";
import { DEFAULT_VALUE } from "../../config/variables.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { hasCode } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import type { Ingredient } from "../../deployments/key-recipe.ts";
import type { WorkTrees } from "../../inventory/unpacking/git/work-tree.ts";
import type { ConfiguredKey } from "../key.ts";

// A key protects nothing from whoever can read the repository that holds it.

/** OpenTofu takes no shorter passphrase, and a shorter line could stand in any file by chance. */
const SHORTEST_LINE = 16;
/** Strings that are shorter than this together only label a passphrase, as an environment's name does. */
export const SHORTEST_SECRET = 12;

const HINT = "choose a new one, and give it in TF_VAR_NAME, in TF_ENCRYPTION, or in a file that git ignores";

/** One of the values that a secret is computed from. */
interface Part {
  /** Where anyone can read it. Undefined for a private value. */
  readonly exposedIn: string | undefined;
  /** Its text, if that stands in the passphrase as it is. */
  readonly text?: string | undefined;
}

export async function keyInGit(key: ConfiguredKey, git: WorkTrees): Promise<Concern[]> {
  try {
    const message = (await byOrigin(key, git)) ?? (await byValue(key, git));
    return message ? [{ code: "key-in-git", message, hint: HINT }] : [];
  } catch (error) {
    if (!hasCode(error, "io")) throw error;
    return [
      { code: "not-covered", level: "note", message: `it is not known whether git holds its key: ${error.message}` },
    ];
  }
}

/** The secret is computed from nothing but defaults and tracked files. */
async function byOrigin(key: ConfiguredKey, git: WorkTrees): Promise<string | undefined> {
  const secret = key.recipe.ingredients.find(({ isSecret }) => isSecret);
  if (!secret?.writtenIn) return undefined;
  const { site } = key.deployment;
  const tracked = async (name: string): Promise<string | undefined> => {
    const path = resolve(site.folder, name);
    return (await git(path)?.exposes(path)) ? `${site.files.label(path)}, which git tracks` : undefined;
  };
  const parts = await partsOf(secret, key, tracked);
  const isLabel = (some: readonly Part[]): boolean =>
    some.reduce((sum, { text }) => sum + (text?.length ?? SHORTEST_SECRET), 0) < SHORTEST_SECRET;
  if (!isLabel(parts.filter(({ exposedIn }) => !exposedIn))) return undefined;

  const texts = await Promise.all(secret.writtenIn.map(tracked));
  const exposed = parts.find((part) => part.exposedIn && !isLabel([part]))?.exposedIn;
  // Where the expression is in a private file, the secret may be written out there.
  const place = exposed ?? (texts.every(Boolean) ? texts.at(-1) : undefined);
  return place && `its ${key.recipe.passphrase ? "passphrase" : "key"} comes from ${place}`;
}

async function partsOf(
  { variables, files = [] }: Ingredient,
  { deployment: { root }, recipe }: ConfiguredKey,
  tracked: (name: string) => Promise<string | undefined>,
): Promise<Part[]> {
  const passphrase = recipe.passphrase && fromUtf8(recipe.passphrase.reveal());
  const ofVariable = async (name: string): Promise<Part> => {
    const [origin, text] = [await root.originOf(name), await root.textOf(name)];
    const inFile = origin.file?.path ? await tracked(origin.file.path) : undefined;
    return {
      exposedIn: origin === DEFAULT_VALUE ? `the default of var.${name}` : inFile,
      text: text !== undefined && passphrase?.includes(text) ? text : undefined,
    };
  };
  return Promise.all([
    ...variables.map(ofVariable),
    ...files.map(async (path) => ({ exposedIn: await tracked(path) })),
  ]);
}

/** The lines of text that give a key away: its passphrases, or the variable that all but a label of one comes from. */
export async function telltalesOf({ deployment, engine, recipe }: ConfiguredKey): Promise<string[]> {
  const secrets = recipe.groupProgram ? await engine.groupPassphrases() : [recipe.passphrase ?? []].flat();
  const passphrases = secrets.map((each) => fromUtf8(each.reveal()).trim());
  const variables = recipe.ingredients.find(({ isSecret }) => isSecret)?.variables ?? [];
  const parts = (await Promise.all(variables.map((name) => deployment.root.textOf(name)))).filter(
    (part): part is string =>
      part !== undefined &&
      passphrases.some((whole) => whole.includes(part) && whole.length - part.length < SHORTEST_SECRET),
  );
  const lines = [...passphrases, ...parts].filter((text) => text.length >= SHORTEST_LINE && !/[\n\0]/.test(text));
  // HCL and JSON escape a quote and a backslash alike.
  return [...new Set(lines.flatMap((line) => [line, JSON.stringify(line).slice(1, -1)]))];
}

/** A passphrase stands in a tracked file of any kind, such as a script that exports it. */
async function byValue(key: ConfiguredKey, git: WorkTrees): Promise<string | undefined> {
  const { deployment, recipe } = key;
  const tree = git(deployment.folder.path);
  if (!tree) return undefined;
  const files = await Promise.all((await telltalesOf(key)).map((line) => tree.fileWith(line)));
  const path = files.find(Boolean);
  const whose = recipe.groupProgram ? "a passphrase of its key group" : "its passphrase";
  return path && `${whose} stands in ${deployment.site.files.label(path)}, which git tracks`;
}
