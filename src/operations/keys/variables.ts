import { removeDeclaration } from "../../config/block-change.ts";
import type { DeclaredPlugin } from "../../config/encryption-block.ts";
import { isConfigFile } from "../../config/folder.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { memo } from "../../core/memo.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { textOf } from "../../deployments/root-folder.ts";
import { type Attribute, references } from "../../hcl/index.ts";
import { Editor } from "../../hcl/syntax/editor.ts";
import { filesOf, ownPath } from "./draft.ts";
import { type Home, isEditable } from "./home.ts";
import type { Homes } from "./homes.ts";

/** Also removes the variables and local values that only the blocks in `gone` used. */
export async function dropVariables(homes: Homes, home: Home, gone: readonly DeclaredPlugin[]): Promise<void> {
  const used = addressesIn(gone.flatMap(({ bodies }) => bodies).flatMap((body) => body.everyAttribute()));
  if (used.length === 0 || !isEditable(home.place)) return;
  const own = new Set(home.deployments.map(({ id }) => id));
  const all = await Promise.all(home.deployments.map((each) => unusedIn(each, [...home.change.removed], used)));
  for (const [address, file] of all.flatMap((unused) => [...unused])) {
    if (!all.every((unused) => unused.has(address))) continue;
    if (file === "beside the block") home.change.removed.add(address);
    else if (homes.mayEdit(file) && (await homes.usersOf(file)).every((each) => own.has(each.id)))
      memo(home.removedElsewhere, file, () => new Set()).add(address);
  }
}

/** Each with the path of the file that declares it. Any mention counts as a use, so no file need be understood. */
async function unusedIn(
  { folder, root, inputs }: Deployment,
  removed: readonly string[],
  used: readonly string[],
): Promise<Map<string, string>> {
  const [module, flags] = [await folder.module(), await root.variableSources()];
  const files = [...(await filesOf(folder))].filter(([name]) => isConfigFile(name)).map(([, file]) => file);
  const texts = new Map([["TF_ENCRYPTION", inputs.env.TF_ENCRYPTION ?? ""]]);
  for (const { label, path, read } of files) texts.set(label, read ? fromUtf8(await read()) : (textOf(path) ?? ""));
  const without = (name: string, addresses: readonly string[]): string => {
    const editor = new Editor({ name, text: texts.get(name) ?? "" });
    for (const address of addresses) removeDeclaration(editor, address);
    return editor.text;
  };
  const blockFile = module.encryption[0]?.at.source.name as string;
  texts.set(blockFile, without(blockFile, removed));

  const unused = new Map<string, string>();
  const pending = [...used];
  for (const address of pending) {
    const [kind, name = ""] = address.split(".");
    const local = kind === "local" ? module.locals.get(name) : undefined;
    const [declaration, override] = local ? [local] : kind === "var" ? (module.variables.get(name) ?? []) : [];
    // OpenTofu refuses a -var that no module declares.
    const isPassed = !local && flags.some((flag) => "name" in flag && flag.name === name && flag.assignment.declared);
    if (!declaration?.span || override || isPassed || unused.has(address)) continue;
    const { name: label } = declaration.at.source;
    const file = files.find((each) => each.label === label);
    const path = label === blockFile ? "beside the block" : file && ownPath(file);
    const rest = without(label, [address]);
    const mention = new RegExp(`\\b${kind}\\s*\\.\\s*${name}(?![\\w-])`);
    if (!path || [...texts].some(([each, text]) => mention.test(each === label ? rest : text))) continue;
    texts.set(label, rest);
    unused.set(address, path);
    if (local) pending.push(...addressesIn([local]));
  }
  return unused;
}

function addressesIn(attributes: readonly Attribute[]): string[] {
  return attributes
    .flatMap(({ expression }) => references(expression))
    .flatMap(({ root, path: [step] }) => ((root === "var" || root === "local") && step ? `${root}.${step.name}` : []));
}
