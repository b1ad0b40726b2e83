import { type ErrorReport, errorReport } from "../core/error-report.ts";
import { about, TofucryptError, usageError } from "../core/errors.ts";
import { type Concern, type Finding, type Findings, fails } from "../core/findings.ts";
import type { Call } from "../core/plugins.ts";
import { atMost } from "../core/turns.ts";
import { isUrl } from "../core/url.ts";
import { type Accepting, findingsFor } from "../deployments/acceptance.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { recipeOf } from "../deployments/key-recipe.ts";
import { type CheckReport, check } from "../engine/check.ts";
import { scopeOf } from "../inventory/finding/scope.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { type WorkTrees, workTrees } from "../inventory/unpacking/git/work-tree.ts";
import { keyInGit } from "../preflight/checks/key-in-git.ts";
import { invalidValues, unrunnable } from "../preflight/checks/tofu.ts";

export interface CheckedDeployment extends CheckReport {
  readonly type: "deployment";
  readonly deployment: string;
  readonly valid: boolean;
  readonly error: ErrorReport | null;
  readonly findings: readonly Finding[];
}

export interface CheckCall extends Call, Accepting {
  /** Also try each key on a sample. */
  readonly keys?: boolean | undefined;
  readonly strict?: boolean | undefined;
}

/** Checks deployments, and collects the findings of all. */
export class Checker {
  readonly findings: Findings;
  readonly #call: CheckCall;
  readonly #git: WorkTrees;

  constructor({ site, deployments }: Inventory, call: CheckCall) {
    this.findings = findingsFor({ site, deployments }, call);
    this.#call = call;
    this.#git = workTrees({ env: deployments.inputs.env, signal: call.signal });
  }

  /** Throws if its block cannot be evaluated. A finding that fails makes it not valid. */
  async check(deployment: Deployment): Promise<Omit<CheckedDeployment, "type" | "error">> {
    const { name, inputs } = deployment;
    const engine = await deployment.keys();
    // A deployment that stays on Terraform needs no block.
    const isExempt = engine.settings.absent && inputs.declared?.runsTerraform;
    const { targets, concerns, roundTrips } = isExempt
      ? { ...NOTHING, concerns: [] as Concern[] }
      : await check(engine, this.#call);
    const report = { targets, warnings: concerns.map(({ message }) => message), roundTrips };
    for (const target of ["state", "plan"] as const) {
      const recipe = await recipeOf(engine, target);
      if (!recipe) continue;
      const key = { deployment, workspace: undefined, target, engine, recipe };
      concerns.push(
        ...(await keyInGit(key, this.#git)),
        ...(await invalidValues(key)),
        ...(await unrunnable(key, this.#git, this.#call)),
      );
    }
    const distinct = new Map(concerns.map((concern) => [concern.message, concern]));
    const findings = Array.from(distinct.values(), (concern) =>
      this.findings.add(concern, { location: name, deployment: name }),
    );
    return {
      valid: !findings.some((finding) => fails(finding, this.#call.strict)),
      deployment: name,
      ...report,
      findings,
    };
  }

  /** Checks several deployments. One that cannot be evaluated gets a result with `error`, and the others go on. */
  async checkAll(deployments: readonly Deployment[]): Promise<CheckedDeployment[]> {
    const inTurn = atMost(4);
    const checkOne = async (deployment: Deployment): Promise<CheckedDeployment> => {
      try {
        return { type: "deployment", ...(await this.check(deployment)), error: null };
      } catch (error) {
        this.#call.signal?.throwIfAborted();
        return {
          type: "deployment",
          valid: false,
          deployment: deployment.name,
          ...NOTHING,
          findings: [],
          error: errorReport(error),
        };
      }
    };
    const all = await Promise.all(deployments.map((deployment) => inTurn(() => checkOne(deployment))));
    return all.sort((a, b) => (a.deployment < b.deployment ? -1 : 1));
  }
}

const NOTHING: CheckReport = { targets: [], warnings: [], roundTrips: [] };

/** Whether `check` with no location means more than the working folder's one deployment. */
export function standsForSeveral({ deployments, site: { folder } }: Inventory): boolean {
  const { config, passphrase, env } = deployments.inputs;
  if (config) return false;
  const selected = deployments.declaredWithin(folder).filter((candidate) => deployments.isSelected(candidate));
  if (deployments.isFleetTop(folder) || deployments.at(folder).length > 1) return selected.length > 1;
  const isChosen = passphrase || env.TF_ENCRYPTION || deployments.patterns.length > 0;
  return !isChosen && !deployments.isDeclared(folder) && !deployments.folderAt(folder).mentions();
}

/** The deployments in these folders that have a configuration. Finding none is an error. */
export async function deploymentsToCheck(
  inventory: Inventory,
  folders: readonly string[],
  options: Call,
): Promise<Deployment[]> {
  if (folders.some(isUrl)) throw usageError("check takes folders, not URLs", "name a root module's folder");
  const { deployments, available, failures } = await scopeOf(inventory, folders, options);
  const [failure] = failures;
  if (failure) throw about(failure.label, failure.error);
  const modules = deployments.filter(({ inputs, folder }) => inputs.declared || folder.mentions());
  inventory.deployments.checkPatterns(available);
  if (modules.length === 0)
    throw new TofucryptError("io", "no root module was found", {
      hint: "name a folder that has one, or has one below it",
    });
  return modules;
}
