import { hasCode, TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import { isUnencrypted, type TargetName } from "../core/settings.ts";
import type { Engine, TargetCall } from "../engine/engine.ts";
import type { Deployment, OpenEngine } from "./deployment.ts";

// Which workspace's key a file has, where the key depends on the workspace and the file's path shows none.

export interface Placed {
  readonly deployment: Deployment;
  /** Where the file's place tells it. */
  readonly workspace: string | undefined;
  /** The user named this one file, so TF_WORKSPACE can speak for it. */
  readonly alone?: boolean | undefined;
}

export interface InWorkspace {
  /** Undefined when nothing tells which workspace the file belongs to. */
  readonly workspace: string | undefined;
  readonly engine: OpenEngine;
}

/** Opens an envelope under its own workspace, or else tries each and keeps the one that opens it. */
export async function openInWorkspace<Result extends { readonly usedFallback: boolean }>(
  { deployment, workspace: known }: Placed,
  call: TargetCall,
  open: (engine: Engine) => Promise<Result>,
): Promise<Result & InWorkspace> {
  type Outcome = (Result & InWorkspace) | TofucryptError;
  const attempt = async (workspace: string, given?: Engine): Promise<Result & InWorkspace> => {
    const engine = given ?? (await deployment.keys(workspace));
    return { ...(await open(engine)), engine: deployment.keysLater(workspace), workspace };
  };
  if (known) return attempt(known);
  const selected = await deployment.workspace();
  const engine = await deployment.keys(selected);
  const told = deployment.inputs.workspace;

  const first: Outcome = await attempt(selected, engine).catch(asOutcome);
  if (!(first instanceof TofucryptError) && (told || !first.usedFallback)) {
    return { ...first, workspace: told ?? (engine.sawWorkspace() ? selected : undefined) };
  }
  const outcomes: Outcome[] = [first];
  const others = engine.sawWorkspace() ? (await deployment.workspaces(call)).names : [];
  for (const workspace of others.filter((name) => name !== selected))
    outcomes.push(await attempt(workspace).catch(asOutcome));

  const opened = outcomes.filter((outcome): outcome is Result & InWorkspace => !(outcome instanceof TofucryptError));
  const current = opened.find(({ usedFallback }) => !usedFallback);
  if (current) return current;
  // An old key that several workspaces share does not tell them apart.
  if (opened[0])
    return opened.length === 1 && engine.sawWorkspace() ? opened[0] : { ...opened[0], workspace: undefined };
  throw (
    outcomes.find((outcome) => hasCode(outcome, "service")) ??
    outcomes.find((outcome) => hasCode(outcome, "wrong-key")) ??
    first
  );
}

/** The workspace whose key a file is to get. Undefined when the key is the same for all, and nothing names one. */
export async function workspaceToWrite(placed: Placed, target: TargetName, call: Call): Promise<string | undefined> {
  const { deployment, alone } = placed;
  const known = placed.workspace ?? deployment.inputs.workspace ?? deployment.inputs.declared?.workspace;
  if (known) return known;
  const engine = await deployment.keys();
  const details: string[] = [];
  try {
    const { methods, usesWorkspace } = await engine.requireTarget(target);
    if (!usesWorkspace && (isUnencrypted(methods[0]) || !(await engine.setup.method(methods[0])).usesWorkspace))
      return undefined;
  } catch (error) {
    if (!engine.sawWorkspace() || !hasCode(error, "config")) throw error;
    details.push(error.message);
  }
  if (alone && deployment.inputs.env.TF_WORKSPACE) return deployment.inputs.env.TF_WORKSPACE;
  const { names, complete } = await deployment.workspaces(call);
  if (complete && names.length === 1) return names[0];
  throw new TofucryptError(
    "refused",
    "its key depends on the workspace, and it is not known which workspace the file belongs to",
    {
      details,
      hint: `name the file together with --workspace NAME; there are ${names.slice(0, 20).join(", ")}`,
    },
  );
}

/** Returns the errors after which another workspace is worth trying. A configuration may have no key for some workspace. */
function asOutcome(error: unknown): TofucryptError {
  if (hasCode(error, "wrong-key", "config", "service")) return error;
  throw error;
}
