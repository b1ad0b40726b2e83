import { relative, resolve, sep } from "node:path";
import { usageError } from "../core/errors.ts";
import { type Acceptance, type Concern, type FindingCode, Findings, isFindingCode } from "../core/findings.ts";
import { globMatcher } from "../core/glob.ts";
import { isInside } from "../core/paths.ts";
import { isUrl } from "../core/url.ts";
import type { Deployment } from "./deployment.ts";
import type { Site } from "./inputs.ts";
import type { Manifest } from "./manifest/manifest.ts";

/** What the caller accepts for this run. The manifest has the lasting exceptions. */
export interface Accepting {
  /** The codes of findings to let through. */
  readonly accept?: readonly string[] | undefined;
  /** One key is meant for every workspace and environment, whatever their files suggest. */
  readonly sameKey?: boolean | undefined;
  /** The states in S3 have no lock table. */
  readonly noLockTable?: boolean | undefined;
  /** Accept a lower serial, and the same serial with other content. */
  readonly allowOlder?: boolean | undefined;
  /** Accept another lineage, or replace a state that does not open. */
  readonly allowOtherLineage?: boolean | undefined;
}

/** The options that each accept one code, with their flags. */
const SHORTHANDS: Partial<Record<FindingCode, readonly [option: keyof Accepting, flag: string]>> = {
  "key-ambiguous": ["sameKey", "--same-key"],
  "no-lock": ["noLockTable", "--no-lock-table"],
  "older-state": ["allowOlder", "--allow-older"],
  "other-lineage": ["allowOtherLineage", "--allow-other-lineage"],
};

export function checkCodes({ accept = [] }: Accepting): void {
  // The word is not repeated, since it may be a secret in the wrong place.
  if (accept.every(isFindingCode)) return;
  throw usageError(
    "no finding has the code that is to be accepted",
    "give one code for each --accept. A finding ends with its code, and docs/findings.md lists them all",
  );
}

interface Run {
  readonly site: Site;
  readonly deployments: { readonly manifest: Manifest | undefined };
}

/** An empty list of findings, which applies the caller's and the manifest's exceptions. */
export function findingsFor(run: Run, given: Accepting): Findings {
  return new Findings(acceptanceOf(run, given));
}

export function acceptanceOf({ site, deployments: { manifest } }: Run, given: Accepting): Acceptance {
  const matcher = (globs: readonly string[] | undefined): ((text: string | null | undefined) => boolean) => {
    const all = globs?.map(globMatcher);
    return (text) => !all || (typeof text === "string" && all.some((matches) => matches(text)));
  };
  const rules = (manifest?.accept ?? []).map(({ code, reason, locations, deployments }) => {
    return { code, reason, hasLocation: matcher(locations), hasDeployment: matcher(deployments) };
  });
  return (concern, subject) => {
    const named = (label: string | null | undefined): string | undefined =>
      manifest && label ? asInManifest(label, manifest, site) : undefined;
    // A deployment that the manifest does not declare is named after its folder.
    const isDeclared = manifest?.names.has(subject?.deployment ?? "");
    const rule = rules.find(
      ({ code, hasLocation, hasDeployment }) =>
        code === concern.code &&
        hasLocation(named(subject?.location)) &&
        hasDeployment(isDeclared ? subject?.deployment : named(subject?.deployment)),
    );
    return rule?.reason ?? flagFor(concern, given);
  };
}

/** The manifest's own words, if it says that this deployment stays on Terraform. That accepts its plaintext. */
export function leftToTerraform({ inputs: { declared } }: Deployment): string | undefined {
  return declared?.tool === "terraform" ? declared.runsTerraform : undefined;
}

function flagFor({ code, isAboutSharing }: Concern, given: Accepting): string | undefined {
  if (given.accept?.includes(code)) return `--accept ${code}`;
  const [option, flag] = SHORTHANDS[isAboutSharing ? "key-ambiguous" : code] ?? [];
  return option && given[option] ? flag : undefined;
}

/** A location as a run in the manifest's folder prints it, so that a pattern means the same in every folder below. */
export function asInManifest(label: string, { folder }: Manifest, site: Site): string {
  if (isUrl(label) || folder === site.folder || !isInside(folder, site.folder)) return label;
  const path = resolve(site.folder, label);
  return isInside(folder, path) ? relative(folder, path).replaceAll(sep, "/") || "." : label;
}
