import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { applyChange, ENCRYPTION, noChange } from "../../config/block-change.ts";
import { hclLiteral } from "../../config/literal.ts";
import { isSecretName } from "../../config/secret-text.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { ancestors, factsOf, realPath } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { Generate, UnitFiles } from "../../deployments/inputs.ts";
import { textOf } from "../../deployments/root-folder.ts";
import { unitFile } from "../../deployments/terragrunt/layout.ts";
import { type Attribute, type Body, calls, nodesOf, references, type Source } from "../../hcl/index.ts";
import { blockText, Editor, isBlock, spanOf, writtenText } from "../../hcl/syntax/editor.ts";
import { bareWord } from "../../hcl/syntax/tree.ts";
import { type Draft, filesOf, readText } from "./draft.ts";
import { type Editable, freeFile, type Home, OWN_TARGETS, type Place, writeChange } from "./home.ts";
import { declareKey } from "./new-key.ts";

// The blocks of Terragrunt's units. One that we write goes in an ordinary file, which a `generate` block includes. What
// only Terragrunt can evaluate reaches it through a variable, from a generated variable file.

/** Not a .tofu file, which would make its folder look like a root module. */
const SHARED_FILE = "encryption.hcl";
const HEADER = "# Terragrunt copies this file into each unit.\n";
const OPTIMIZATION = "disable_dependency_optimization";

/** For a block in a file that Terragrunt generated as `name`. Undefined where a download brought that file. */
export function generatedPlace(deployment: Deployment, name: string, generated: Source): Place | undefined {
  const { unit } = deployment.inputs.declared ?? {};
  if (unit?.encryptsIn === name && unit.remoteStateFile) return convertedPlace(deployment, unit, generated);
  const block = unit?.generates.find(({ path }) => path === name);
  if (!block) return undefined;
  const label = deployment.site.files.label(block.file);
  const contents = itemIn(block.file, [["generate", block.name], "contents"]);
  const path = contents && includedFile(deployment, block, contents);
  if (path) return includedPlace(path, block.file, name, true);
  if (!contents || !heredocOf(contents)) return { label, reason: "is computed by a generate block" };
  const write = (draft: Draft, home: Home): void => {
    wire(draft, home, block.file);
    draft.edit(block.file, (source) => {
      const { start, end } = heredocOf(
        new Editor(source).find([["generate", block.name], "contents"]) as Attribute,
      ) as Region;
      const inner = applyChange({ ...source, text: source.text.slice(start, end) }, home.change);
      return source.text.slice(0, start) + inner + source.text.slice(end);
    });
    for (const each of home.deployments) {
      const text = each.inputs.declared?.unit?.generates.find((own) => own.path === name)?.contents ?? "";
      draft.generate(each, name, applyChange({ name, text }, home.change));
    }
  };
  return { path: block.file, wiring: block.file, write };
}

/** For units that have no block, and include the file `root`. They are to get it as `name`. */
export function sharedPlace({ inputs }: Deployment, root: string, name: string): Place | undefined {
  const path = join(dirname(root), SHARED_FILE);
  // The way back leaves the file with no block, so that it replaces what the caches have.
  const wired = inputs.declared?.unit?.generates.find(({ contents }) => contents === textOf(path));
  if (wired) return includedPlace(path, wired.file, wired.path, true);
  return root.endsWith(".json") ? undefined : includedPlace(path, root, name, false);
}

/** For a block in a unit's own folder, or in its local source. */
export function withWiring({ inputs }: Deployment, place: Editable): Editable {
  if (!inputs.declared?.unit) return place;
  const write = async (draft: Draft, home: Home): Promise<void> => {
    for (const each of home.deployments)
      if (each.inputs.declared?.unit)
        wire(draft, { ...home, deployments: [each] }, unitFile(each.folder.path) as string);
    await place.write(draft, home);
  };
  return { ...place, write };
}

/** Terragrunt writes such a file anew on each run. */
export function isInStack(path: string): boolean {
  return path.includes(`${sep}.terragrunt-stack${sep}`);
}

/** From the text alone, for a unit that was not run: whether it may include that file, or deploy its folder. */
export function mayUse({ inputs, folder }: Deployment, path: string): boolean {
  const own = inputs.declared?.wrapper === "terragrunt" ? unitFile(folder.path) : undefined;
  const text = (own && textOf(own)) ?? "";
  const included = Array.from(text.matchAll(/find_in_parent_folders\((?:"([^"]*)")?/g), ([, name = "terragrunt.hcl"]) =>
    ancestors(dirname(folder.path))
      .map((above) => join(above, name))
      .find(factsOf),
  ).filter((file) => file !== undefined);
  if (path.endsWith(".hcl")) {
    const namesake = included.find((file) => basename(file) === basename(path));
    return namesake ? realPath(namesake) === path : text.includes(basename(path));
  }
  const sources = [text, ...included.map(textOf)].join("\n").match(/\bsource\s*=.*/g) ?? [];
  return sources.some((line) => line.split(/[/"?]/).includes(basename(dirname(path))));
}

function includedPlace(path: string, wiring: string, name: string, isWired: boolean, base = HEADER): Editable {
  const write = (draft: Draft, home: Home): void => {
    // After a kill between two files, the block must not need what Terragrunt does not give yet.
    if (isWired) wire(draft, home, wiring);
    if (isWired) writeChange(draft, path, home);
    draft.edit(path, (source) => {
      const text = isWired ? source.text || HEADER : applyChange({ ...source, text: base }, home.change);
      if (!isWired && source.text !== "" && source.text !== text)
        throw refusal(`${source.name} exists already, and no generate block includes it`, "move it away first");
      for (const each of home.deployments) draft.generate(each, name, text);
      return text;
    });
    if (isWired) return;
    editIn(draft, wiring, (editor) => {
      const contents = `file(${pathFrom(wiring, path, home)})`;
      const values = { path: hclLiteral(name), if_exists: '"overwrite_terragrunt"', contents };
      editor.add([], blockText(`generate ${hclLiteral(name)}`, values));
    });
    wire(draft, home, wiring);
  };
  return { path, wiring, write };
}

/** `remote_state.encryption` has no fallback, so it becomes a block of its own, with the names that Terragrunt gave it. */
function convertedPlace({ site }: Deployment, unit: UnitFiles, generated: Source): Place {
  const wiring = unit.remoteStateFile as string;
  const setting = itemIn(wiring, ["remote_state", "encryption"]);
  const provider = providerIn(generated);
  if (!setting || !provider)
    return { label: site.files.label(wiring), reason: "comes from a remote_state that is not an ordinary block" };
  const path = join(dirname(wiring), SHARED_FILE);
  const base = noChange();
  const supplied = new Map<string, string>();
  const values: Record<string, string> = {};
  const entries = setting.expression.kind === "object" ? setting.expression.entries : [];
  for (const { name: argument } of provider.attributes) {
    const entry = entries.find(({ key }) => (bareWord(key) ?? (key.kind === "string" && key.text)) === argument);
    const written = entry ? setting.at.source.text.slice(spanOf(entry).start, spanOf(entry).end) : undefined;
    const isSensitive = isSecretName(argument);
    const isConstant = entry && !isSensitive && references(entry.value).length + calls(entry.value).length === 0;
    const name = `${provider.name}_${argument}`;
    values[argument] = isConstant ? (written as string) : `var.${name}`;
    if (isConstant) continue;
    const description = `The ${argument} of the key "${provider.name}". Terragrunt sets it.`;
    base.variables.set(name, { name, description, type: "any", isSensitive });
    supplied.set(name, written ?? `(${writtenText(setting)}).${argument}`);
  }
  const method = declareKey(base, { ...provider, values });
  for (const target of OWN_TARGETS) base.chains.set(target, [method]);
  const text = applyChange({ name: path, text: HEADER }, base);

  const write = async (draft: Draft, home: Home): Promise<void> => {
    const names = await Promise.all(home.deployments.map(async ({ folder }) => [...(await filesOf(folder)).keys()]));
    await includedPlace(path, wiring, freeFile(names.flat()), false, text).write(draft, home);
    editIn(draft, wiring, (editor) => {
      editor.keepingAligned(["remote_state"], () => editor.remove(["remote_state", "encryption"]));
      for (const [name, expression] of supplied) supply(editor, name, expression);
    });
    for (const each of home.deployments) await convert(draft, each);
  };
  const convert = async (draft: Draft, each: Deployment): Promise<void> => {
    const { source } = ((await each.folder.module()).encryption[0] as Body).at;
    const own = providerIn(source);
    const shape = (some: typeof own): string => JSON.stringify([some?.type, some?.attributes.map(({ name }) => name)]);
    if (!own || shape(own) !== shape(provider))
      throw refusal(
        `${site.files.label(wiring)}: its encryption gives ${each.name} another kind of key than other units`,
        "write the block with a generate block of your own first",
      );
    const editor = new Editor(source);
    editor.remove(ENCRYPTION);
    draft.generate(each, unit.encryptsIn as string, editor.text);
    for (const attribute of own.attributes) {
      const name = `${provider.name}_${attribute.name}`;
      if (supplied.has(name)) draft.generate(each, `${name}.auto.tfvars`, `${name} = ${writtenText(attribute)}\n`);
    }
  };
  return { path, wiring, write };
}

function providerIn(generated: Source): { type: string; name: string; attributes: Attribute[] } | undefined {
  const block = new Editor(generated).items(ENCRYPTION).find((item) => isBlock(item) && item.type === "key_provider");
  if (!isBlock(block)) return undefined;
  const [type = "", name = ""] = block.labels;
  return { type, name, attributes: block.body.everyAttribute() };
}

/** Makes the edits to Terragrunt's files that a change needs beside the block. `file` gets the `generate` blocks of its variables. */
function wire(draft: Draft, home: Home, file: string): void {
  const { deployments, change, paths } = home;
  const gone = [...change.removed].flatMap((address) => /^var\.(.*)/.exec(address)?.[1] ?? []);
  if (paths.size > 0 || gone.some((name) => textOf(file)?.includes(variableFile(name)))) {
    editIn(draft, file, (editor) => {
      for (const [name, path] of paths) supply(editor, name, pathFrom(file, path, home));
      for (const name of gone) editor.remove([["generate", variableFile(name)]]);
    });
  }
  for (const each of deployments) {
    for (const [name, path] of paths) draft.generate(each, variableFile(name), JSON.stringify({ [name]: path }));
    const { hidesBlock, unit } = each.inputs.declared ?? {};
    const isEncrypted = change.chains.get("state")?.length;
    if (!unit?.remoteStateFile || !(hidesBlock || unit.encryptsIn) || !isEncrypted || isInStack(unit.remoteStateFile))
      continue;
    // Otherwise Terragrunt reads a dependency's outputs in a folder that lacks the block.
    editIn(draft, unit.remoteStateFile, (editor) => {
      if (!isBlock(editor.find(["remote_state"]))) return;
      editor.keepingAligned(["remote_state"], () => editor.set(["remote_state"], OPTIMIZATION, "true"));
      draft.showBlockOf(each);
    });
  }
}

function supply(editor: Editor, name: string, expression: string): void {
  const path = variableFile(name);
  if (editor.find([["generate", path]])) return;
  const contents = `jsonencode({ ${name} = ${expression.startsWith("<<") ? `${expression}\n` : expression} })`;
  const values = { path: `"${path}"`, if_exists: '"overwrite"', disable_signature: "true", contents: "null" };
  editor.add([], blockText(`generate "${path}"`, values));
  // The user's expression may have several lines, which must keep their indentation.
  editor.set([["generate", path]], "contents", contents);
}

function variableFile(name: string): string {
  return `${name}.auto.tfvars.json`;
}

/** An expression in the Terragrunt file `file` for the absolute path of `target`. */
function pathFrom(file: string, target: string, { deployments }: Home): string {
  const isOwn = deployments.some(({ folder }) => folder.path === dirname(file));
  const rest = hclLiteral(relative(dirname(file), target).replaceAll(sep, "/")).slice(1);
  return `"\${${isOwn ? "get_terragrunt_dir" : "get_parent_terragrunt_dir"}()}/${rest}`;
}

function editIn(draft: Draft, path: string, edit: (editor: Editor) => void): void {
  draft.edit(realPath(path), (source) => {
    if (path.endsWith(".json"))
      throw refusal(`${source.name}: it needs an edit, and is written in JSON`, "rewrite it in Terragrunt's HCL first");
    if (isInStack(path))
      throw refusal(
        `${source.name}: it needs an edit, and a stack generates it`,
        "move the encryption block to a file that the units include",
      );
    const editor = new Editor(source);
    edit(editor);
    return editor.text;
  });
}

function itemIn(file: string, path: Parameters<Editor["find"]>[0]): Attribute | undefined {
  const item = file.endsWith(".json")
    ? undefined
    : new Editor({ name: file, text: readText(file, file) ?? "" }).find(path);
  return isBlock(item) ? undefined : item;
}

/** The file that `contents = file(...)` reads: one with that content, at a path that the call's text ends in. */
function includedFile({ folder }: Deployment, block: Generate, { expression }: Attribute): string | undefined {
  if (expression.kind !== "call" || expression.name !== "file") return undefined;
  const pieces = nodesOf(expression).flatMap((node) => (node.kind === "string" ? node.text : []));
  const starts = [dirname(block.file), ...ancestors(folder.path)];
  const paths = starts.flatMap((start) => pieces.map((piece) => resolve(start, `./${piece}`)));
  const path = paths.find((each) => factsOf(each)?.kind === "file" && textOf(each) === block.contents);
  return path && realPath(path);
}

interface Region {
  readonly start: number;
  readonly end: number;
}

/** The lines of a heredoc, if they are an `encryption` block even before Terragrunt fills its values in. */
function heredocOf(contents: Attribute): Region | undefined {
  const [text, { start }] = [writtenText(contents), spanOf(contents)];
  const [first, last] = [text.indexOf("\n") + 1, text.lastIndexOf("\n") + 1];
  try {
    const isBlockText =
      text.startsWith("<<") && new Editor({ name: "", text: text.slice(first, last) }).find(ENCRYPTION);
    return isBlockText ? { start: start + first, end: start + last } : undefined;
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}
