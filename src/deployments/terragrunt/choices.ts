import { basename, isAbsolute, resolve } from "node:path";
import { meets, type Release } from "../../config/version-limit.ts";
import { refusal } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { checkoutOf, factsOf, isInside, realPath } from "../../core/paths.ts";
import type { Program } from "../../core/stand-in.ts";
import { USUAL_VERSION } from "../observing/observe.ts";
import { textOf } from "../root-folder.ts";
import type { Json, Rendered } from "./render.ts";

// How to have Terragrunt call `tofu` for one unit, with as few side effects as can be.

const strings = (value: unknown): string[] => (Array.isArray(value) ? value.map(String) : []);

/** The mildest command that gets the variables of `apply`, and if possible the hooks that prepare for it. */
export function commandFor({ terraform }: Rendered, runsScript: boolean): string {
  const blocks = (type: string, command: string): Json[] =>
    Object.values(isRecord(terraform[type]) ? terraform[type] : {})
      .filter(isRecord)
      .filter(({ commands, if: applies }) => strings(commands).includes(command) && applies !== false);
  const setsVariables = ({ arguments: words, required_var_files, optional_var_files, env_vars }: Json): boolean =>
    strings(words).some((word) => /^--?var\b/.test(word)) ||
    [required_var_files, optional_var_files].some((files) => strings(files).length > 0) ||
    Object.keys(env_vars ?? {}).some((name) => !/^TF_(LOG|INPUT|IN_AUTOMATION)/.test(name));
  const variables = (command: string): string =>
    JSON.stringify(
      blocks("extra_arguments", command)
        .filter(setsVariables)
        .map(({ name }) => name),
    );
  const isPrepared = (command: string): boolean =>
    blocks("before_hook", "apply").every((hook) => blocks("before_hook", command).includes(hook));

  // A script may start the real program by its path, and a real `refresh` writes the state.
  const alike = (runsScript ? ["plan"] : ["refresh", "plan"]).filter((name) => variables(name) === variables("apply"));
  const mildest = alike.find(isPrepared) ?? alike.at(-1);
  if (mildest) return mildest;
  if (!runsScript && ["before_hook", "after_hook", "error_hook"].every((type) => blocks(type, "apply").length === 0))
    return "apply";
  throw refusal(
    "only `apply` gets all its variables, and running that would run its hooks or its script",
    'give "plan" and "apply" the same extra_arguments',
  );
}

/** Which stand-in takes the place of `binary`. None does for the team's own script, whose calls are seen instead. */
export function programFor(binary: string, unit: string): Program | undefined {
  const [, name] = /^(?:open)?(tofu|terraform)([-_.]?v?[\d.]+)?(\.exe)?$/i.exec(basename(binary) || "tofu") ?? [];
  const path = resolve(unit, binary);
  const isOwn =
    basename(binary) !== binary && isInside(checkoutOf(unit) ?? unit, path) && textOf(path)?.startsWith("#!");
  return isOwn ? undefined : (name?.toLowerCase() as Program | undefined);
}

/** A release that meets the unit's limit, since Terragrunt asks for the version first. */
export function versionFor({ versionLimit }: Rendered): string {
  const named = [USUAL_VERSION, ...(versionLimit.match(/\d+(\.\d+){0,2}/g) ?? [])].flatMap((text): Release[] => {
    const [major = 0, minor = 0, patch = 0] = text.split(".").map(Number);
    return [0, 1].map((more): Release => [major, minor, patch + more]).concat([[major, Math.max(minor - 1, 0), 0]]);
  });
  return named.find((release) => meets(release, versionLimit))?.join(".") ?? USUAL_VERSION;
}

/** The folder that its `source` names. Undefined for an address that Terragrunt downloads, and for no source at all. */
export function localSource({ terraform }: Rendered, unit: string): string | undefined {
  const path = String(terraform.source ?? "")
    .replace(/^file:(:|\/\/)/, "")
    .replace(/\?.*$/s, "");
  if (path === "" || /^[\w+-]+::|^\w{2,}:|^git@/.test(path)) return undefined;
  const folder = resolve(unit, path);
  return /^\.\.?([/\\]|$)/.test(path) || isAbsolute(path) || factsOf(folder) ? realPath(folder) : undefined;
}
