import { availableParallelism } from "node:os";
import { join, relative, resolve } from "node:path";
import { configError, TofucryptError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { once } from "../../core/memo.ts";
import { factsOf, isInside, realPath } from "../../core/paths.ts";
import { ProgramExit } from "../../core/subprocess.ts";
import { atMost } from "../../core/turns.ts";
import { type Base, type Candidate, NOTHING_DECLARED, orFailed, type Wanted } from "../candidate.ts";
import { Deployment } from "../deployment.ts";
import type { Declared } from "../inputs.ts";
import { NeverPlanned, NotObserved, observe, runWrapper, type Wrapper } from "../observing/observe.ts";
import { removePrivate, scratchOf } from "../observing/scratch.ts";
import { commandFor, localSource, programFor, versionFor } from "./choices.ts";
import { differenceOf } from "./difference.ts";
import { CACHE, unitFile } from "./layout.ts";
import { Answers } from "./mocks.ts";
import { explained, summaryOf, terragrunt } from "./program.ts";
import { isSwitchedOff, PLAIN_RENDER, RENDER, type Rendered, readRendered } from "./render.ts";

/** Much of a run of Terragrunt is waiting, for the disk, a download or a program that the configuration runs. */
const inTurn = atMost(2 * availableParallelism());

export function unitCandidate(base: Base, path: string): Candidate {
  const folder = base.folderAt(path);
  const declared = { ...NOTHING_DECLARED, source: "terragrunt", wrapper: "terragrunt" } as const;
  const wanted = { name: folder.name, folder, env: base.inputs.env, declared };
  const outline = once(() => orFailed(base, wanted, Promise.reject(new NotObserved("terragrunt"))));
  const open = once(() => orFailed(base, wanted, observeUnit(base, wanted)));
  return { name: folder.name, folder, outline, open: base.site.noKeys || base.site.noTerragrunt ? outline : open };
}

/** The deployment that Terragrunt gives `tofu` for this unit. */
export function observeUnit(base: Base, wanted: Wanted): Promise<Deployment> {
  return inTurn(async () => {
    const rendered = readRendered(await render(base, wanted, RENDER));
    const attempt = async (answers: Answers): Promise<[Deployment, Answers]> => [
      await run(base, wanted, rendered, answers).catch(async (error: unknown) => {
        if (error instanceof NeverPlanned && isSwitchedOff(await render(base, wanted, PLAIN_RENDER)))
          throw new NotObserved("terragrunt", "its own exclude block keeps from running");
        throw error instanceof ProgramExit && answers.areMadeUp ? needsOutputs(answers, error) : error;
      }),
      answers,
    ];
    const plain = new Answers(rendered, "left to Terragrunt");
    // Terragrunt merges its mocks only for the commands that the unit allows.
    const [deployment, answers] = await attempt(plain).catch((error: unknown) =>
      plain.areReal || plain.areMadeUp ? Promise.reject(error) : attempt(new Answers(rendered, "as written")),
    );
    if (answers.areReal) return deployment;
    const [other] = await attempt(new Answers(rendered, "changed")).catch((error: unknown) =>
      error instanceof TofucryptError ? [] : Promise.reject(error),
    );
    const part = other && (await differenceOf(deployment, other));
    if (part) throw needsOutputs(answers, undefined, part);
    // Two made-up values take the same branch of a condition, and the real one may take the other.
    return other && !answers.problem ? deployment : withDependencyDoubt(deployment, answers);
  }).catch((error: unknown) => Promise.reject(explained(error)));
}

/** First with no `tofu` at all, which is fastest. Some uses of a dependency's output cannot be rendered without it. */
async function render(base: Base, wanted: Wanted, command: readonly string[]): Promise<Uint8Array | undefined> {
  const scratch = await (await scratchOf(base)).folder();
  const answers = new Answers(undefined, "as written");
  const attempt = (readsOutputs: boolean): ReturnType<typeof runWrapper> => {
    const words: Wrapper["words"] = ({ pathOf }) =>
      terragrunt(command, scratch.path, readsOutputs ? pathOf("tofu") : join(scratch.path, "no-tofu"));
    const wrapper = { ...wrapperOf(base, wanted, scratch.path, [], answers), words, maxOutputBytes: MAX_CONFIG_BYTES };
    return runWrapper(base, wanted, wrapper, async () => {});
  };
  try {
    const first = await attempt(false);
    const { stdout, exit } = first.exit ? await attempt(true) : first;
    if (exit) throw answers.areMadeUp ? needsOutputs(answers, exit) : exit;
    return stdout;
  } finally {
    await scratch.remove();
  }
}

async function run(base: Base, wanted: Wanted, rendered: Rendered, answers: Answers): Promise<Deployment> {
  const { path } = wanted.folder;
  const chosen = wanted.env.TG_TF_PATH || wanted.env.TERRAGRUNT_TFPATH;
  const program = programFor(chosen || rendered.binary, path);
  const command = commandFor(rendered, !program);
  const label = base.site.files.label(unitFile(path) as string);
  const namesTerraform = program === "terraform" && !wanted.declared.tool;
  const structure = structureOf(rendered, path);
  const declared = {
    ...wanted.declared,
    ...structure,
    runsTerraform: namesTerraform
      ? chosen
        ? "TG_TF_PATH"
        : `terraform_binary in ${label}`
      : wanted.declared.runsTerraform,
  };
  const scratch = await (await scratchOf(base)).folder();
  let isNeeded = false;
  try {
    const job = ["run", "--all=false", "--graph=false"];
    const { deployment, needsFolder } = await observe(
      base,
      { ...wanted, declared },
      {
        ...wrapperOf(base, wanted, scratch.path, structure.dependencies ?? [], answers, localSource(rendered, path)),
        words: ({ pathOf }) => [...terragrunt(job, scratch.path, program && pathOf(program)), "--", command],
        version: versionFor(rendered),
      },
    );
    isNeeded = needsFolder;
    return deployment;
  } finally {
    if (!isNeeded) await scratch.remove();
  }
}

function wrapperOf(
  { site }: Base,
  { folder: { path: unit } }: Wanted,
  download: string,
  dependencies: readonly string[],
  answers: Answers,
  source?: string,
): Omit<Wrapper, "words"> {
  return {
    name: "terragrunt",
    origin: site.files.label(unitFile(unit) as string),
    hide: (stderr) => summaryOf(stderr, site),
    outputs: (found) => answers.for(found),
    mayFailAfterPlanning: true,
    async placeOf(work, command) {
      // A hook may call tofu anywhere.
      if (!isInside(download, work)) return { path: work, work };
      // After `init`, Terragrunt would copy this file from the source into the checkout.
      if (command === "init") await removePrivate(join(work, ".terraform.lock.hcl"));
      if (command !== "output") {
        const layers = source && source !== unit ? [source, unit] : [unit];
        return { path: unit, work, layers, moved: { to: download, from: join(unit, CACHE) } };
      }
      // A dependency with no backend keeps its state in its own cache.
      const caches = dependencies.map((each) => join(each, CACHE, relative(download, work)));
      return { path: caches.find((cache) => factsOf(cache)) ?? work, work, layers: [] };
    },
  };
}

function structureOf(rendered: Rendered, path: string): Partial<Declared> {
  const { dependencies, remoteState, files, remoteStateFile, generates } = rendered;
  const generated = remoteState?.encryption && isRecord(remoteState.generate) ? remoteState.generate.path : undefined;
  const read = dependencies.filter((block) => block.enabled !== false && block.skip !== true);
  return {
    unit: { files, remoteStateFile, generates, encryptsIn: generated as string | undefined },
    dependencies: read.map((block) => realPath(resolve(path, String(block.config_path)))),
    // To read a unit's outputs, Terragrunt generates its `remote_state` in an empty folder, and nothing else.
    hidesBlock: Boolean(remoteState && !remoteState.disable_dependency_optimization && !remoteState.encryption),
    ignoredBlock:
      remoteState?.encryption && !remoteState.generate
        ? configError(
            "Terragrunt ignores the encryption of a remote_state that has no generate, so tofu gets no encryption block",
            'add generate = { path = "backend.tf", if_exists = "overwrite" } there, and remove any other backend block',
          )
        : undefined,
  };
}

function withDependencyDoubt(deployment: Deployment, { problem }: Answers): Deployment {
  const doubt = {
    code: "key-ambiguous",
    message: `its key may depend on a dependency's outputs, which ${problem ? `could not be read: ${problem.message}` : "are missing"}`,
    hint: problem ? "run this with that dependency's key too" : "apply that dependency first",
  } as const;
  const { inputs } = deployment;
  return new Deployment({
    ...deployment,
    inputs: { ...inputs, declared: { ...(inputs.declared as Declared), doubt } },
  });
}

function needsOutputs({ problem }: Answers, exit: ProgramExit | undefined, part = "configuration"): TofucryptError {
  const why = problem ? "could not be read" : "it does not have yet";
  return new TofucryptError("refused", `its ${part} depends on a dependency's output, which ${why}`, {
    details: [...(problem ? [problem.message] : []), ...(exit?.details ?? [])],
    hint: problem?.hint ?? "apply that dependency first. A mock never counts",
  });
}
