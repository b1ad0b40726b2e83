import { resolve } from "node:path";
import { type VariableFlag, variableFlags } from "../../config/assignments.ts";
import { type BackendFlag, backendFlag } from "../../config/backend.ts";
import { hclLiteral } from "../../config/literal.ts";
import type { LateVariable } from "../../config/variables.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { once } from "../../core/memo.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import { ProgramExit } from "../../core/subprocess.ts";
import type { Base, Candidate } from "../candidate.ts";
import { Deployment } from "../deployment.ts";
import type { Declared } from "../inputs.ts";
import { type RootFolder, textOf } from "../root-folder.ts";
import { isResolved, NO_RELIANCE, relianceOf } from "./dependencies.ts";
import { unitFile } from "./layout.ts";
import { unitFolder } from "./module.ts";
import { backendSettings } from "./remote-state.ts";
import { type Rendered, render } from "./render.ts";

/** A unit that Terragrunt was not asked about. That is no failure where the user chose it. */
export class NotRendered extends TofucryptError {
  constructor() {
    super("refused", "it is a Terragrunt unit that was not rendered", {
      hint: "include it in a run without --no-terragrunt and --no-keys",
    });
  }
}

export function unitCandidate(base: Base, path: string): Candidate {
  const { site } = base;
  const folder = base.folderAt(path);
  const failed = (failure: TofucryptError): Deployment => deploymentOf(base, folder, base.inputs.env, { failure });
  const outline = once(async () => failed(new NotRendered()));
  const open = once(() =>
    renderedUnit(base, path).catch((error: unknown) =>
      error instanceof TofucryptError ? failed(error) : Promise.reject(error),
    ),
  );
  return { name: folder.name, folder, outline, open: site.noKeys || site.noTerragrunt ? outline : open };
}

function deploymentOf(base: Base, folder: RootFolder, env: Environment, more: Partial<Declared>): Deployment {
  const declared = {
    source: "terragrunt",
    selector: [],
    variableFlags: [],
    backendFlags: [],
    envOrigins: {},
    ...more,
  } as const;
  const inputs = { ...base.inputs, env, declared };
  return new Deployment({ name: folder.name, folder, inputs, site: base.site, runtime: base.runtime.withEnv(env) });
}

async function renderedUnit(base: Base, path: string): Promise<Deployment> {
  const file = unitFile(path) as string;
  const thorough = once(() => render(base, path, true));
  const resolved = async (what: string): Promise<Rendered> => {
    const real = await thorough().catch((error: unknown) =>
      error instanceof ProgramExit ? undefined : Promise.reject(error),
    );
    if (real && isResolved(real)) return real;
    throw refusal(
      `its ${what} depends on a dependency's output, which Terragrunt could not read or took from a mock`,
      "migrate or apply that dependency first, so that `terragrunt render` in this unit gives no warning",
    );
  };
  // Some uses of a dependency's output cannot be rendered at all without it.
  let rendered = await render(base, path, false).catch((error: unknown) =>
    error instanceof ProgramExit && /\b(dependency|include)\b/.test(textOf(file) ?? "")
      ? thorough()
      : Promise.reject(error),
  );
  let reliance = relianceOf(rendered, file);
  if (reliance.setting) [rendered, reliance] = [await resolved(reliance.setting), NO_RELIANCE];

  const label = base.site.files.label(file);
  const origin = `the inputs of ${label}`;
  const extra = extraArguments(rendered);
  // The shell's own TF_VAR_ beats an input, as it does for Terragrunt.
  const inputs = [...rendered.inputs]
    .filter(
      ([name, value]) => value !== null && !reliance.input(name) && base.inputs.env[`TF_VAR_${name}`] === undefined,
    )
    .map(([name, value]) => [`TF_VAR_${name}`, inputText(value)] as const);
  const lateVariable: LateVariable = async (name) => {
    const value = reliance.input(name) ? (await resolved(`input ${name}`)).inputs.get(name) : undefined;
    return value === undefined || value === null ? undefined : { text: inputText(value), origin, declared: true };
  };
  const extraEnv = Object.assign({}, ...extra.map(({ env_vars }) => env_vars)) as Environment;
  const env = { ...base.inputs.env, ...Object.fromEntries(inputs), ...extraEnv };

  const folder = await unitFolder(base, path, rendered, reliance.generated);
  return deploymentOf(
    base,
    folder,
    { ...env, ...(await roleKeys(base, path, rendered)) },
    {
      lateVariable,
      runsTerraform: whyTerraform(rendered, base.inputs.env, label),
      ...outputReading(rendered, path),
      variableFlags: extra.flatMap((block) => variablesOf(block, folder)),
      backendFlags: backendFlagsOf(rendered, path, label),
      envOrigins: Object.fromEntries([
        ...inputs.map(([name]) => [name, origin]),
        ...Object.keys(extraEnv).map((name) => [name, `the extra_arguments of ${label}`]),
      ]),
    },
  );
}

/** TG_TF_PATH beats a unit's own setting. */
function whyTerraform({ binary }: Rendered, { TG_TF_PATH: chosen }: Environment, label: string): string | undefined {
  if (!/(^|[/\\])terraform([-_.]?[\d.]+)?(\.exe)?$/i.test(chosen || binary)) return undefined;
  return chosen ? "TG_TF_PATH" : `terraform_binary in ${label}`;
}

/** To read a dependency's outputs, Terragrunt generates its `remote_state` in an empty folder, and nothing else. */
function outputReading({ dependencies, remoteState }: Rendered, path: string): Partial<Declared> {
  const read = dependencies.filter((block) => block.enabled !== false && block.skip !== true);
  return {
    dependencies: read.map((block) => realPath(resolve(path, String(block.config_path)))),
    hidesBlock: Boolean(remoteState && !remoteState.disable_dependency_optimization && !remoteState.encryption),
  };
}

type Json = Readonly<Record<string, unknown>>;
const strings = (value: unknown): string[] => (Array.isArray(value) ? value.map(String) : []);

function inputText(value: unknown): string {
  return typeof value === "string" ? value : hclLiteral(value);
}

/** OpenTofu writes its files in `plan` and `apply`, so the arguments for those are the ones that make the key. */
function extraArguments({ terraform }: Rendered, commands: readonly string[] = ["plan", "apply"]): Json[] {
  const blocks = Object.values(isRecord(terraform.extra_arguments) ? terraform.extra_arguments : {}).filter(isRecord);
  return blocks.filter((block) => strings(block.commands).some((name) => commands.includes(name)));
}

function variablesOf(block: Json, { path, layers = [path] }: RootFolder): VariableFlag[] {
  const files = [
    ...strings(block.required_var_files),
    ...strings(block.optional_var_files).filter((file) => factsOf(resolve(path, file))),
  ];
  const words = [...strings(block.arguments), ...files.map((file) => `-var-file=${file}`)];
  // A relative path starts in the working copy, which has the source's files too.
  const byLayer = layers.toReversed().map((layer) => variableFlags(words, layer));
  return (byLayer[0] ?? []).map((flag, i): VariableFlag => {
    if ("assignment" in flag) return { ...flag, assignment: { ...flag.assignment, declared: true } };
    const found = byLayer.map((flags) => flags[i]).find((other) => other && "path" in other && factsOf(other.path));
    return { ...((found ?? flag) as typeof flag), declared: true };
  });
}

function backendFlagsOf(rendered: Rendered, path: string, label: string): BackendFlag[] {
  const { remoteState } = rendered;
  const settings = remoteState && !remoteState.generate ? toUtf8(backendSettings(remoteState)) : undefined;
  const words = extraArguments(rendered, ["init"]).flatMap((block) => strings(block.arguments));
  const given = words.flatMap(
    (word, i) =>
      /^--?backend-config=(.*)$/s.exec(word)?.[1] ?? (/^--?backend-config$/.test(word) ? (words[i + 1] ?? []) : []),
  );
  return [
    ...(settings ? [{ path: "", label: `the remote_state of ${label}`, read: async () => settings }] : []),
    ...given.map((text) => backendFlag(path, text)),
  ];
}

/** Terragrunt assumes `iam_role` and hands its keys to `tofu` in the environment, so programs get them too. */
async function roleKeys(
  { inputs: { env }, runtime, site }: Base,
  path: string,
  { role, remoteState }: Rendered,
): Promise<Environment> {
  const arn = env.TG_IAM_ASSUME_ROLE || role.arn;
  if (!arn) return {};
  const region = isRecord(remoteState?.config) ? remoteState.config.region : undefined;
  const { temporaryKeys } = await import("../../cloud/aws/temporary-keys.ts");
  return temporaryKeys(
    runtime.context(path),
    { ...role, arn, region: typeof region === "string" ? region : undefined },
    site,
  );
}
