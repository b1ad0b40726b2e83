import { errorReport } from "../core/error-report.ts";
import { about, refusal, TofucryptError } from "../core/errors.ts";
import { type FoundPlans, noPlan } from "../inventory/finding/plans.ts";
import { inParallel } from "../inventory/parallel.ts";
import { isFailure, type StateRef } from "../inventory/reference.ts";
import { type FleetPlan, type FleetSummary, fleetSummary } from "../review/fleet.ts";
import type { Masking } from "../review/masking/masker.ts";
import { type BarePlan, type MaskedPlan, maskPlans } from "../review/masking/masking.ts";
import { summarisePlan } from "../review/plan-summary.ts";
import { barePlan, type ReviewCall, reviewing } from "./show.ts";

interface Opened {
  readonly ref: StateRef;
  readonly encrypted: boolean;
  readonly bare: BarePlan;
  readonly masking: Masking;
}

const MOST_NAMED = 20;

/** What several plans will do. If one of them does not open there is no summary, since it might destroy anything. */
export async function summarisePlans({ entries, unnamed }: FoundPlans, call: ReviewCall): Promise<FleetSummary> {
  const withValues = Boolean(call.values || call.showSensitive);
  const summarise = (together: readonly Opened[]): FleetPlan[] => {
    const passphrases = [...new Set(together.flatMap(({ masking }) => masking.passphrases))];
    const masked = maskPlans(
      together.map(({ bare }) => bare),
      { ...(together[0] as Opened).masking, passphrases },
    );
    return together.map(({ ref: { label, claim }, encrypted }, i) => ({
      ...{ kind: "plan" as const, location: label, encrypted },
      deployment: claim.deployment.inputs.declared || claim.deployment.folder.mentions() ? claim.deployment.name : null,
      ...summarisePlan((masked[i] as MaskedPlan).plan, withValues),
    }));
  };

  const failures = entries.filter(isFailure).map(({ label, error }) => ({ label, error: about(label, error) }));
  const [plans, waiting]: [FleetPlan[], Opened[]] = [[], []];
  const open = (ref: StateRef): Promise<void> =>
    reviewing(ref, call, async (file) => {
      if (file.plaintext.kind !== "plan" && unnamed.has(ref)) return;
      if (file.plaintext.kind !== "plan") throw refusal("it is a state, not a plan", "show a state by itself");
      const opened = { ref, encrypted: file.encrypted, bare: await barePlan(ref, file, call), masking: file.masking };
      // Values are masked when the secrets of all plans are known. Without values, no plan need stay in memory.
      if (withValues) waiting.push(opened);
      else plans.push(...summarise([opened]));
    }).catch((error: unknown) => void failures.push({ label: ref.label, error }));
  const refs = entries.filter((entry): entry is StateRef => !isFailure(entry));
  for await (const _ of inParallel(refs, call, open));
  call.signal?.throwIfAborted();

  const [first, ...more] = failures.sort((a, b) => (a.label < b.label ? -1 : 1));
  if (first && (more.length === 0 || !(first.error instanceof TofucryptError))) throw first.error;
  if (first) {
    const { code, message, details, hint } = first.error as TofucryptError;
    const others = more.slice(0, MOST_NAMED).map(({ label, error }) => errorReport(error, "").message || label);
    const count = `${failures.length} of ${entries.length} could not be opened, so there is no review`;
    throw new TofucryptError(code, message, {
      details: [...details, ...others.map((line) => `also ${line}`), count],
      hint,
    });
  }
  const all = [...plans, ...(waiting.length > 0 ? summarise(waiting) : [])];
  if (all.length === 0) throw noPlan();
  return fleetSummary(all.sort((a, b) => (a.location < b.location ? -1 : 1)));
}
