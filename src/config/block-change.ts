import type { TargetName } from "../core/settings.ts";
import type { Source } from "../hcl/index.ts";
import { blockText, Editor, type Item, isBlock, type Path, writtenText } from "../hcl/syntax/editor.ts";
import { hclLiteral } from "./literal.ts";

// A change to one `encryption` block as a value, and how it is spliced into a file.

export interface NewVariable {
  readonly name: string;
  readonly description: string;
  readonly type: string;
  readonly isSensitive?: boolean | undefined;
  /** It then stays out of saved plans, and needs OpenTofu 1.11. */
  readonly isEphemeral?: boolean | undefined;
}

export interface BlockChange {
  /** The arguments of the key providers and methods to declare, as HCL, by address. */
  readonly added: Map<string, Readonly<Record<string, string>>>;
  readonly variables: Map<string, NewVariable>;
  /** Each target's methods afterwards. With none, its block goes. */
  readonly chains: Map<TargetName, readonly string[]>;
  /** For `state` and `plan`. */
  enforced?: boolean;
  /** The addresses of the key providers and methods that go, and of variables and locals, such as `var.x`. */
  readonly removed: Set<string>;
}

export const ENCRYPTION: Path = ["terraform", "encryption"];
const REMOTE = "remote_state_data_sources";

export function noChange(): BlockChange {
  return { added: new Map(), variables: new Map(), chains: new Map(), removed: new Set() };
}

export function isEmptyChange({ added, chains, removed, enforced }: BlockChange): boolean {
  return added.size + chains.size + removed.size === 0 && enforced === undefined;
}

/** The file with the change made. A file with no block gets one, and a block that is left empty goes. */
export function applyChange(source: Source, change: BlockChange): string {
  const editor = new Editor(source);
  const isVariable = isType("variable");
  for (const variable of change.variables.values())
    editor.add([], variableText(variable), editor.items().some(isVariable) ? isVariable : undefined);
  if (!editor.find(ENCRYPTION)) editor.add([], blockText("terraform", {}, "encryption {}"));
  editor.keepingAligned(ENCRYPTION, () => {
    for (const [address, values] of change.added) editor.add(ENCRYPTION, pluginText(address, values), isPlugin);
    for (const [target, methods] of change.chains) setChain(editor, target, methods);
    for (const target of change.enforced === undefined ? [] : ["state", "plan"]) {
      const path = [...ENCRYPTION, target];
      if (!change.enforced) editor.remove([...path, "enforced"]);
      else if (editor.find(path)) editor.set(path, "enforced", "true");
    }
    for (const address of change.removed) removeDeclaration(editor, address);
  });
  if (editor.items(ENCRYPTION).length === 0) editor.prune(ENCRYPTION);
  return editor.text;
}

/** The same as text, for a block that someone must change by hand. */
export function changeAsText({ added, variables, chains, enforced, removed }: BlockChange): string {
  const isRemote = ([target]: readonly [TargetName, unknown]): boolean => target.startsWith("remote:");
  const textOf = ([target, methods]: readonly [TargetName, readonly string[]]): string => {
    const header = headerOf(pathOf(target).at(-1) as string[]);
    const more = enforced && !isRemote([target, methods]) ? { enforced: "true" } : undefined;
    return methods.length > 0 ? chainText(header, methods, more) : `# Delete the block ${header}.`;
  };
  const remote = [...chains].filter(isRemote).map(textOf);
  return [
    ...Array.from(removed, (address) => `# Delete ${address}.`),
    ...(enforced === false ? ["# Delete `enforced`."] : []),
    ...Array.from(variables.values(), (variable) => `# In the root module:\n${variableText(variable)}`),
    ...Array.from(added, ([address, values]) => pluginText(address, values)),
    ...[...chains].filter((chain) => !isRemote(chain)).map(textOf),
    ...(remote.length > 0 ? [blockText(REMOTE, {}, ...remote)] : []),
  ].join("\n");
}

/** Removes a key provider, a method, a variable or a local value, if this file has it. */
export function removeDeclaration(editor: Editor, address: string): void {
  const path = declarationPath(address);
  if (address.startsWith("local.")) editor.prune(path);
  else editor.remove(path);
}

function declarationPath(address: string): Path {
  const [kind = "", name = ""] = address.split(".");
  return kind === "var"
    ? [["variable", name]]
    : kind === "local"
      ? ["locals", name]
      : [...ENCRYPTION, address.split(".")];
}

function setChain(editor: Editor, target: TargetName, methods: readonly string[]): void {
  let path = pathOf(target);
  if (methods.length === 0) {
    editor.remove(path);
    if (editor.items([...ENCRYPTION, REMOTE]).length === 0) editor.remove([...ENCRYPTION, REMOTE]);
    return;
  }
  if (target.startsWith("remote:") && !editor.find(path.slice(0, -1))) editor.add(ENCRYPTION, `${REMOTE} {}`);
  for (const [i, method] of methods.entries()) {
    if (!editor.find(path)) {
      editor.add(path.slice(0, -1), chainText(headerOf(path.at(-1) as string[]), methods.slice(i)));
      return;
    }
    const written = editor.find([...path, "method"]);
    if (!written || writtenText(written).replaceAll('"', "") !== method) editor.set(path, "method", method);
    path = [...path, ["fallback"]];
  }
  editor.remove(path);
}

function pathOf(target: TargetName): Path {
  const name = target.slice("remote:".length);
  if (!target.startsWith("remote:")) return [...ENCRYPTION, [target]];
  return [...ENCRYPTION, REMOTE, name ? ["remote_state_data_source", name] : ["default"]];
}

function headerOf([type, ...labels]: readonly string[]): string {
  return [type, ...labels.map(hclLiteral)].join(" ");
}

function chainText(header: string, [method = "", ...rest]: readonly string[], more?: Record<string, string>): string {
  return blockText(header, { method, ...more }, ...(rest.length > 0 ? [chainText("fallback", rest)] : []));
}

function pluginText(address: string, values: Readonly<Record<string, string>>): string {
  return blockText(headerOf(address.split(".")), values);
}

function variableText({ name, description, type, isSensitive, isEphemeral }: NewVariable): string {
  return blockText(`variable "${name}"`, {
    description: hclLiteral(description),
    type,
    ...(isSensitive && { sensitive: "true" }),
    ...(isEphemeral && { ephemeral: "true" }),
  });
}

function isType(...types: string[]): (item: Item) => boolean {
  return (item) => isBlock(item) && types.includes(item.type);
}

const isPlugin = isType("key_provider", "method");
