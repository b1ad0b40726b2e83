import { basename, dirname, join, relative } from "node:path";
import { isVariableFile, type VariableFile, type VariableFlag } from "../../config/assignments.ts";
import { isConfigFile } from "../../config/folder.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { factsOf, isInside, namesIn } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { type KeyRecipe, tryRecipe } from "../../deployments/key-recipe.ts";
import { pathOf } from "../../inventory/reference.ts";
import type { WriteCall } from "../intent.ts";
import { rerun, SAME_KEY } from "./hints.ts";
import { likeness, namesOfState, SAME_NAME, SHARED_WORD } from "./likeness.ts";
import type { NewKey } from "./new-key.ts";

// Many teams keep a variable file for each workspace or environment, and one run loads only one of them.

const DEEPEST = 4;
const NEVER = /^(\.git|\.terraform|\.terragrunt-cache|node_modules)$/;

/** For each deployment: the variable files that it did not load, each with the deployment as it would be with it. */
const unloadedFiles = new WeakMap<Deployment, Promise<Map<VariableFile, Deployment>>>();

/** Refuses a key if a variable file that was not loaded is named after the state, and gives another key. */
export async function checkVariableFiles(key: NewKey, call: WriteCall): Promise<string[]> {
  const { ref, workspace, target, recipe } = key;
  // A passphrase flag has no variables, but the keys that it stands in for do.
  const { deployment: running } = ref.claim;
  const deployment = running.inputs.passphrase ? running.own() : running;
  if (call.sameKey || !deployment.folder.mentions() || (deployment === running && recipe.variables.length === 0))
    return [];

  // The manifest or Terragrunt has said which inputs this very state has.
  const { declared, variableFlags: fromFlags } = running.inputs;
  const isPinned = declared && (declared.workspace || (workspace ?? "default") === "default");
  if (isPinned && fromFlags.length === 0 && !running.hasOtherKeys) return [];

  const { path: folder } = deployment.folder;
  const local = pathOf(ref);
  const names = namesOfState(local ? relative(dirname(folder), local) : ref.label, workspace);
  const used = deployment === running ? await filesBehind(deployment, recipe) : [];
  const scoreOf = ({ path }: VariableFile): number =>
    likeness(names, relative(folder, path)) + (used.some((file) => isTwin(file.path, path, folder)) ? SAME_NAME : 0);
  const unloaded = await unloadedBy(deployment);
  const best = Math.max(0, ...used.map(scoreOf));

  const rivals = [...unloaded.keys()].filter((file) => scoreOf(file) > best).sort((a, b) => scoreOf(b) - scoreOf(a));
  for (const file of rivals) {
    const other = unloaded.get(file) as Deployment;
    const theirs = await tryRecipe(other, workspace, target);
    if (!theirs || theirs instanceof TofucryptError) continue;
    const needed = await filesBehind(other, theirs);
    if (!needed.includes(file)) continue;
    if (theirs.equals(recipe)) return [];
    const evidence = `${file.label} is named after it and gives another key, but was not loaded`;
    // A name that is only part of another is a weak sign, unless the key came from a file of the same sort.
    if (scoreOf(file) < SAME_NAME && used.every(({ automatic }) => automatic)) return [evidence];
    const isReplaced = (flag: VariableFlag): boolean => "path" in flag && used.includes(flag) && !needed.includes(flag);
    const variableFlags = [...running.inputs.variableFlags.filter((flag) => !isReplaced(flag)), file];
    throw refusal(
      evidence,
      `${SAME_KEY}. Otherwise write a manifest (\`tofucrypt init --fleet\`), or run once for each --workspace, as in\n` +
        rerun(ref, call, { variableFlags, passphrase: undefined, keyName: undefined }),
    );
  }
  return namedAfterAnother(key, used, call);
}

/** The key came from `dev.tfvars`, and this state is in another workspace than `dev`. */
async function namedAfterAnother(
  { ref, workspace }: NewKey,
  used: readonly VariableFile[],
  call: WriteCall,
): Promise<string[]> {
  const { deployment } = ref.claim;
  const given = used.filter(({ automatic, path }) => !automatic && factsOf(path)?.kind === "file");
  if (!workspace || given.length === 0) return [];
  const { names } = await deployment.workspaces(call);
  for (const { path, label } of given) {
    const scoreOf = (name: string): number => likeness([name], relative(deployment.folder.path, path));
    const other = names.find((name) => scoreOf(name) >= SHARED_WORD && scoreOf(name) > scoreOf(workspace));
    if (other) return [`its key comes from ${label}, which is named after another workspace, ${other}`];
  }
  return [];
}

async function filesBehind({ root }: Deployment, recipe: KeyRecipe): Promise<VariableFile[]> {
  const origins = await Promise.all(recipe.variables.map((name) => root.originOf(name)));
  return origins.flatMap(({ file }) => file ?? []);
}

/** The file that was loaded lies in another root module, and this root module has one of the same name. */
function isTwin(loaded: string, path: string, folder: string): boolean {
  return path === join(folder, basename(loaded)) && path !== loaded && namesIn(dirname(loaded)).some(isConfigFile);
}

function unloadedBy(deployment: Deployment): Promise<Map<VariableFile, Deployment>> {
  return memo(unloadedFiles, deployment, async () => {
    const { folder, root, inputs, site } = deployment;
    const sources: readonly VariableFlag[] = await root.variableSources().catch(() => []);
    const loaded = sources.filter((source) => "path" in source);
    const previous = (inputs.declared?.previous ?? []).flatMap(({ variableFlags }) => variableFlags);
    const earlier = [...(inputs.fromVarFiles ?? []), ...previous.filter((source) => "path" in source)];
    const known = new Set([...loaded, ...earlier].map(({ path }) => factsOf(path)?.identity));
    // Beside a loaded file, and in the folders beside its folder, as for envs/dev/x.tfvars.
    const around = loaded
      .filter(({ path }) => !isInside(folder.path, path) && isVariableFile(path))
      .flatMap(({ path }) => [
        ...variableFilesIn(dirname(path), 0),
        ...namesIn(dirname(dirname(path))).map((name) => join(dirname(dirname(path)), name, basename(path))),
      ]);
    const files = new Map<VariableFile, Deployment>();
    for (const path of new Set([...variableFilesIn(folder.path, DEEPEST), ...around])) {
      const facts = factsOf(path);
      const file = { path, label: site.files.label(path) };
      if (facts?.kind !== "file" || known.has(facts.identity) || (await isEncrypted(deployment, file))) continue;
      files.set(file, deployment.with({ variableFlags: [...inputs.variableFlags, file] }));
    }
    return files;
  });
}

/** Folders with a configuration of their own are other modules'. */
function variableFilesIn(folder: string, depth: number): string[] {
  return namesIn(folder).flatMap((name) => {
    const path = join(folder, name);
    if (isVariableFile(name)) return [path];
    const enter =
      depth > 0 && !NEVER.test(name) && factsOf(path)?.kind === "folder" && !namesIn(path).some(isConfigFile);
    return enter ? variableFilesIn(path, depth - 1) : [];
  });
}

/** A file that sops has encrypted is still JSON, and its values are not the real ones. */
async function isEncrypted({ site }: Deployment, file: VariableFile): Promise<boolean> {
  try {
    return (await site.inputFiles.body(file)).attributes().has("sops");
  } catch {
    return true;
  }
}
