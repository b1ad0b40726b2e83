import { resolve } from "node:path";
import { parseSource } from "../../config/source.ts";
import { TofucryptError } from "../../core/errors.ts";
import { realPath } from "../../core/paths.ts";
import type { Environment } from "../../core/plugins.ts";
import { textOf } from "../root-folder.ts";
import { unitFile } from "./layout.ts";

/** For a unit that is not run: the folders that its own file names, in plain text, as its dependencies. */
export function writtenDependencies(folder: string): string[] {
  const path = unitFile(folder);
  const text = (path && textOf(path)) ?? "";
  if (!path || !/\bdependency\b/.test(text)) return [];
  try {
    const { blocks } = parseSource({ name: path, text }).content({ blocks: { dependency: 1 }, partial: true });
    return blocks.flatMap(({ body }) => {
      const { attributes } = body.content({ attributes: ["config_path", "enabled", "skip_outputs"], partial: true });
      const named = attributes.get("config_path")?.expression;
      // With either of the other two it may read nothing.
      return named?.kind === "string" && attributes.size === 1 ? realPath(resolve(folder, named.text)) : [];
    });
  } catch (error) {
    if (error instanceof TofucryptError) return [];
    throw error;
  }
}

/** The variable that has Terragrunt take a dependency's outputs from its stored state, and not from `tofu`. */
export function fetchesFromState(env: Environment): string | undefined {
  const isOn = (name: string): boolean => /^(1|t|true)$/i.test(env[name] ?? "");
  if (isOn("TG_NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE")) return undefined;
  if (env.TG_EXPERIMENT?.includes("dependency-fetch-output-from-state")) return "TG_EXPERIMENT";
  const switches = ["TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE", "TERRAGRUNT_FETCH_DEPENDENCY_OUTPUT_FROM_STATE"];
  return [...switches, "TG_EXPERIMENT_MODE"].find(isOn);
}
