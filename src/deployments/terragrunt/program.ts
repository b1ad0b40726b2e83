import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { ProgramMissing } from "../../core/subprocess.ts";
import type { Site } from "../inputs.ts";

// How Terragrunt is started, and what may be shown when it fails.

/**
 * Flags beat every variable that a pipeline may have set. These keep Terragrunt from asking, from working on other
 * units, from making buckets, caches and files of its own, and from any way to a state that passes `tofu` by.
 */
const FLAGS = [
  ...["--non-interactive", "--working-dir=.", "--log-format=json", "--log-level=error", "--log-disable=false"],
  ...["--backend-bootstrap=false", "--backend-require-bootstrap=false", "--inputs-debug=false", "--no-cas"],
  ...["--provider-cache=false", "--no-auto-provider-cache-dir", "--no-auto-init=false", "--no-auto-retry"],
  ...["--no-engine", "--no-dependency-fetch-output-from-state"],
];

export function terragrunt(job: readonly string[], download: string, tofu: string | undefined): string[] {
  return ["terragrunt", ...job, ...FLAGS, `--download-dir=${download}`, ...(tofu ? [`--tf-path=${tofu}`] : [])];
}

export function explained(error: unknown): unknown {
  if (!(error instanceof ProgramMissing)) return error;
  return new TofucryptError("service", "it needs Terragrunt, and terragrunt is not on the path", {
    hint: "install Terragrunt 1.0 or later, or pass --no-terragrunt to leave its units out",
  });
}

const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^downloading source url|[Ff]ailed to (fetch|copy|download)/, "its source could not be fetched"],
  [/^Hook "([\w.-]{1,40})" .*exit code (\d+)/s, "its hook $1 failed with exit status $2"],
  [/^Error assuming role/, "its IAM role could not be assumed"],
  [/^Found remote_state settings .* no backend block/, "it has remote_state without generate, and no backend block"],
  [/^The currently installed version of (\w+)/, "its version constraint for $1 is not met"],
  [/[Dd]id not find any \S*(Tofu|Terraform)/, "it has no configuration files"],
  [/^(Error: [A-Za-z ]+)$/, "$1"],
];

/** Terragrunt quotes source lines and values, so only the kind and the place of each error are kept. */
export function summaryOf(stderr: string, { files }: Site): string {
  const entries = stderr.split("\n").map(decodeJson).filter(isRecord);
  const [lines, unset] = [new Set<string>(), new Set<string>()];
  let place = "";
  for (const message of entries.map(({ msg }) => String(msg))) {
    const [, path, line] = /^\s*on (.+) line (\d+)\b/.exec(message) ?? [];
    if (path) place = `at ${files.label(path)}:${line}`;
    if (path) lines.add(place);
    const [, name] = /^Call to .* Required environment variable (\w+)/.exec(message) ?? [];
    if (name) unset.add(`the environment variable ${name} is not set, ${place}`);
    for (const [pattern, cause] of CAUSES) {
      const match = pattern.exec(message);
      if (match) lines.add(match[0].replace(pattern, cause));
    }
  }
  // The other errors follow from those.
  return [...(unset.size > 0 ? unset : lines)].slice(0, 8).join("\n");
}
