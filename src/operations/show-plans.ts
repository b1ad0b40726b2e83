import { errorReport } from "../core/error-report.ts";
import { about, refusal, TofucryptError } from "../core/errors.ts";
import { type FoundPlans, noPlan } from "../inventory/finding/plans.ts";
import { forEachInParallel } from "../inventory/parallel.ts";
import { isFailure, type StateRef } from "../inventory/reference.ts";
import { type FleetPlan, type FleetSummary, fleetSummary } from "../review/fleet.ts";
import { joinSecrets, maskedPlan, type PlanSecrets, secretsOfPlan } from "../review/masking/masking.ts";
import type { Secrets } from "../review/masking/secrets.ts";
import { summarisePlan } from "../review/plan-summary.ts";
import { barePlan, type ReviewCall, type Reviewed, reviewing } from "./show.ts";

/** A plan that waits for the secrets of all the others. It is read again then, since its bytes are far smaller. */
interface Waiting {
  readonly ref: StateRef;
  readonly file: Reviewed;
  readonly secrets: PlanSecrets;
}

const MAX_NAMED = 20;

/** What several plans will do. If one of them does not open there is no summary, since it might destroy anything. */
export async function summarisePlans({ entries, unnamed }: FoundPlans, call: ReviewCall): Promise<FleetSummary> {
  const withValues = Boolean(call.values || call.showSensitive);
  async function summarise(ref: StateRef, file: Reviewed, secrets?: Secrets): Promise<FleetPlan> {
    const { deployment } = ref.claim;
    return {
      ...{ kind: "plan" as const, location: ref.label, encrypted: file.encrypted },
      deployment: deployment.inputs.declared || deployment.folder.mentions() ? deployment.name : null,
      ...summarisePlan(maskedPlan(await barePlan(ref, file, call), file.masking, secrets).plan, withValues),
    };
  }

  const failures = entries.filter(isFailure).map(({ label, error }) => ({ label, error: about(label, error) }));
  const [plans, waiting]: [FleetPlan[], Waiting[]] = [[], []];
  const open = (ref: StateRef): Promise<void> =>
    reviewing(ref, call, async (file) => {
      if (file.plaintext.kind !== "plan" && unnamed.has(ref)) return;
      if (file.plaintext.kind !== "plan") throw refusal("it is a state, not a plan", "show a state by itself");
      if (withValues)
        waiting.push({ ref, file, secrets: secretsOfPlan(await barePlan(ref, file, call), file.masking) });
      else plans.push(await summarise(ref, file));
    }).catch((error: unknown) => void failures.push({ label: ref.label, error }));
  const refs = entries.filter((entry): entry is StateRef => !isFailure(entry));
  await forEachInParallel(refs, call, open);
  call.signal?.throwIfAborted();

  const [first, ...more] = failures.sort((a, b) => (a.label < b.label ? -1 : 1));
  if (first && (more.length === 0 || !(first.error instanceof TofucryptError))) throw first.error;
  if (first) {
    const { code, message, details, hint } = first.error as TofucryptError;
    const others = more.slice(0, MAX_NAMED).map(({ error }) => errorReport(error).message);
    const count = `${failures.length} of ${entries.length} could not be opened, so there is no review`;
    throw new TofucryptError(code, message, {
      details: [...details, ...others.map((line) => `also ${line}`), count],
      hint,
    });
  }
  const secrets = joinSecrets(waiting.map((each) => each.secrets));
  for (const { ref, file } of waiting) plans.push(await summarise(ref, file, secrets));
  if (plans.length === 0) throw noPlan();
  return fleetSummary(plans.sort((a, b) => (a.location < b.location ? -1 : 1)));
}
