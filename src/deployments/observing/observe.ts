import { refusal, TofucryptError } from "../../core/errors.ts";
import { decodeJson } from "../../core/json.ts";
import type { Environment } from "../../core/plugins.ts";
import { ProgramExit, runProgram, type Subprocess } from "../../core/subprocess.ts";
import { type Base, deploymentOf, NOTHING_DECLARED, type Wanted } from "../candidate.ts";
import type { Deployment } from "../deployment.ts";
import { type Declared, hasWorkspace } from "../inputs.ts";
import { type Listener, Observer, type Seen } from "./observer.ts";
import { type Outputs, outputsOf } from "./outputs.ts";
import { scratchOf } from "./scratch.ts";
import { type StandIns, withStandIns } from "./stand-ins.ts";

// A wrapper is a program that prepares a call of `tofu`: Terragrunt, Make, Atmos or a script. We run it with stand-ins
// in the place of `tofu`, and what they are given is the deployment.

/** A wrapper may download a source or build a program first, so it gets this many times the usual timeout. */
export const TIMEOUTS = 10;
/** What is being observed, for a run that one of those wrappers starts. */
const OBSERVING = "TOFUCRYPT_OBSERVING";
/** The release that the stand-ins claim to be, unless the wrapper asks for another. */
export const USUAL_VERSION = "1.11.5";

export interface Wrapper extends Pick<Subprocess, "name" | "hide">, Pick<Listener, "placeOf"> {
  words(standIns: StandIns): readonly string[];
  readonly version?: string | undefined;
  /** Where the variables come from that it sets, such as a unit's file. */
  readonly origin: string;
  /** The JSON that it is to get for these outputs. */
  outputs(found: Outputs): string;
  /** It runs further steps that need the plan, so its own status says nothing. */
  readonly mayFailAfterPlanning?: boolean | undefined;
}

/** A deployment whose wrapper was not run. That is no failure where the user chose it. */
export class NotObserved extends TofucryptError {
  /** Follows the deployment's name. */
  readonly reason: string;

  constructor(wrapper: Declared["wrapper"], why = "was not run") {
    const isUnit = wrapper === "terragrunt";
    const reason = `${isUnit ? "is a Terragrunt unit" : "has a command"} that ${why}`;
    super("refused", `it ${reason}`, {
      hint: `include it in a run without ${isUnit ? "--no-terragrunt and " : ""}--no-keys`,
    });
    this.reason = reason;
  }
}

export interface Observed {
  readonly deployment: Deployment;
  readonly isInitialised: boolean;
  /** Its keys or readers may still need files from the folder that the call worked in. */
  readonly needsFolder: boolean;
}

/** Runs the wrapper in the folder of `wanted`, whose inputs go on top of those that are seen. */
export async function observe(base: Base, wanted: Wanted, wrapper: Wrapper): Promise<Observed> {
  let observed: Observed | undefined;
  const onPlan = async (seen: Seen): Promise<void> => {
    const deployment = deploymentOf(base, withSeenInputs(seen, wanted, wrapper));
    observed = { deployment, isInitialised: seen.isInitialised, needsFolder: await readNeededFiles(deployment, seen) };
  };
  const { hasPlanned, hasLackedOutput, exit } = await runWrapper(base, wanted, wrapper, onPlan);
  if (exit && !(hasPlanned && (hasLackedOutput || wrapper.mayFailAfterPlanning))) throw exit;
  if (observed) return observed;
  throw new NeverPlanned(wrapper.name);
}

export class NeverPlanned extends TofucryptError {
  constructor(wrapper: string) {
    super("refused", `${wrapper} ended without asking tofu to plan`, {
      hint: "it must run `tofu plan` by that bare name, on this machine. A full path, a container or a version manager's exec is not seen",
    });
  }
}

interface Ending extends Pick<Observer, "hasPlanned" | "hasLackedOutput"> {
  readonly stdout?: Uint8Array | undefined;
  readonly exit?: ProgramExit | undefined;
}

/** Runs the wrapper to its end, and answers its calls. */
export async function runWrapper(
  base: Base,
  { name, folder, env, declared }: Wanted,
  wrapper: Wrapper & Pick<Subprocess, "maxOutputBytes">,
  onPlan: Listener["onPlan"],
): Promise<Ending> {
  const chain = chainOf(env, declared.wrapper === "command" ? "commands" : folder.path);
  const { placeOf, version = USUAL_VERSION } = wrapper;
  const onOutput = async (seen: Seen): Promise<string> => {
    const other = { name, folder, env, declared: { source: "manifest", ...NOTHING_DECLARED } } as const;
    // The run's own keys and flags are meant for the deployment, and not for the state that its wrapper reads.
    const inputs = { ...base.inputs, backendFlags: [], workspace: undefined, config: undefined, passphrase: undefined };
    return wrapper.outputs(await outputsOf(deploymentOf({ ...base, inputs }, withSeenInputs(seen, other, wrapper))));
  };
  const workspace = declared.workspace ?? base.inputs.workspace;
  const observer = new Observer(base, { env, version, workspace, placeOf, onPlan, onOutput });
  const answer: Observer["answer"] = ({ env: { [OBSERVING]: _, ...given }, ...call }) =>
    observer.answer({ ...call, env: given });
  const place = { parent: (await scratchOf(base)).parent, env: { ...env, [OBSERVING]: chain } };
  const ending = await withStandIns(place, answer, (standIns) => {
    const timeoutMs = base.runtime.context(folder.path).timeoutMs * TIMEOUTS;
    const program = { ...wrapper, command: wrapper.words(standIns), env: standIns.env, folder: folder.path };
    return runProgram({ ...program, timeoutMs, isTree: true }, new Uint8Array(), base.site).catch((exit: unknown) =>
      exit instanceof ProgramExit ? { exit } : Promise.reject(exit),
    );
  });
  if (observer.problem) throw observer.problem;
  return { ...ending, hasPlanned: observer.hasPlanned, hasLackedOutput: observer.hasLackedOutput };
}

/** A wrapper may run tofucrypt itself, which must not start that wrapper again. */
function chainOf(env: Environment, id: string): string {
  const outer = [decodeJson(env[OBSERVING] ?? "") ?? []].flat();
  if (!outer.includes(id)) return JSON.stringify([...outer, id]);
  throw refusal("its wrapper is being observed by the run that started this one", "leave this step out of the command");
}

function withSeenInputs(seen: Seen, wanted: Wanted, { origin }: Wrapper): Wanted {
  const { declared } = wanted;
  const { folder, env, workspace } = seen;
  if (workspace !== undefined && !hasWorkspace(declared, workspace))
    throw refusal(
      `it plans in the workspace ${workspace}, and the manifest gives it ${declared.workspace ?? declared.workspaces}`,
      "remove `workspace` from its deployment block, or make the two agree",
    );
  const changed = Object.keys(env).filter((name) => env[name] !== wanted.env[name]);
  return {
    ...{ name: wanted.name, folder, env },
    declared: {
      ...declared,
      workspace: declared.workspaces && !seen.hasAskedWorkspace ? undefined : (workspace ?? declared.workspace),
      variableFlags: [...seen.variableFlags, ...declared.variableFlags],
      // The manifest's own variables may stand for a step that the command leaves out, so no call is known to lack them.
      otherCalls: declared.variableFlags.length > 0 ? undefined : seen.otherCalls,
      backendFlags: [...(seen.backendFlags ?? []), ...declared.backendFlags],
      usesSavedBackend: !folder.layers && !seen.backendFlags && declared.backendFlags.length === 0,
      envOrigins: { ...declared.envOrigins, ...Object.fromEntries(changed.map((name) => [name, origin])) },
      runsTerraform:
        declared.runsTerraform ??
        (seen.program === "terraform" && !declared.tool ? `its call of \`terraform\` in ${origin}` : undefined),
    },
  };
}

/** Evaluates the keys and the backend, so that each file which they read is kept. Tells whether more may be read. */
async function readNeededFiles(deployment: Deployment, { snapshot, folder }: Seen): Promise<boolean> {
  const { config, fromConfigs = [] } = deployment.inputs;
  // A failure comes again, and is reported, when a key is needed.
  const quietly = <T>(work: Promise<T>): Promise<T | undefined> => work.catch(() => undefined);
  const own = deployment.with({ config: undefined, passphrase: undefined });
  const engine = await quietly(own.keys());
  for (const name of engine?.settings.targetNames ?? []) {
    const target = engine && (await quietly(engine.settings.target(name)));
    for (const method of target?.methods ?? []) if (engine) await quietly(engine.setup.method(method));
  }
  await quietly(own.backend.arguments());
  const blocks = [...(engine?.settings.providers ?? []), ...(engine?.settings.methods ?? [])];
  const mentions = folder.mentions();
  return (
    snapshot.hasLooked ||
    engine?.sawWorkspace() ||
    blocks.some(({ type }) => type === "external") ||
    Boolean(config || fromConfigs.length > 0 || mentions?.remoteState || mentions?.children.length)
  );
}
