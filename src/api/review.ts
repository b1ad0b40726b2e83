import { givenPath } from "../core/given-path.ts";
import { once } from "../core/memo.ts";
import { findPlans, isFolderOfPlans, locatePlan } from "../inventory/finding/plans.ts";
import { readDecrypted } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { checkIsState, diff as compare, type Diff } from "../operations/diff.ts";
import { outputsOf } from "../operations/outputs.ts";
import { judgeReading } from "../operations/report.ts";
import type { Run } from "../operations/run.ts";
import { planJson as planJsonOf, type ReviewCall, type Summary, summarise } from "../operations/show.ts";
import { summarisePlans } from "../operations/show-plans.ts";
import type { FleetSummary } from "../review/fleet.ts";
import { type Json, toJson } from "../review/json.ts";
import { matcherOf } from "../review/masking/patterns.ts";
import type { Output } from "../review/model.ts";
import type { PlanJson } from "../review/plan-json.ts";
import { loadSchemas } from "../review/schemas/schemas.ts";
import { checkArgument } from "./checks.ts";
import type { ReadOptions, ReviewOptions } from "./options.ts";
import { hooksOf, type Source, sourceRef, withRun } from "./run.ts";

// The part of the library that reads states and plans. It takes no lock and writes nothing.

export interface OutputValue {
  /** A masked value is the text "(sensitive value)". A number whose digits JavaScript cannot keep is a string. */
  readonly value: Json;
  readonly sensitive: boolean;
}

/**
 * The decrypted JSON of a state, with nothing masked. By default it is the state of `dir`, from its backend.
 * Plaintext passes only where the configuration allows it.
 * Throws a TofucryptError: "io" if there is no such state, "wrong-key" if no method opens it, "service" if a backend
 * or key service fails, and "refused" for a plan.
 */
export function readState(source: Source = ".", options: ReadOptions = {}): Promise<Uint8Array> {
  return withSources([source], options, async ([ref], call) => {
    const { plaintext } = await readDecrypted(ref, call);
    checkIsState(plaintext);
    return plaintext.bytes;
  });
}

/**
 * A state's outputs by name, in an object with no prototype. Sensitive ones are masked unless `showSensitive` is set.
 * Throws as `readState` does, and "refused" for a state of Terraform 0.11 or earlier.
 */
export function outputs(
  source: Source = ".",
  options: Omit<ReviewOptions, "values" | "schemas" | "mask"> = {},
): Promise<Record<string, OutputValue>> {
  return outputList(source, options).then(({ outputs: all }) => {
    const entries = all.map(({ name, value, sensitive }) => [name, { value: toJson(value), sensitive }]);
    return Object.setPrototypeOf(Object.fromEntries(entries), null);
  });
}

/** As `outputs`, with each output's type and exact numbers, for the command to print. */
export function outputList(
  source: Source,
  options: ReviewOptions,
): Promise<{ location: string; outputs: readonly Output[] }> {
  return withSources([source], options, async ([ref], call) => ({
    location: ref.label,
    outputs: await outputsOf(ref, call),
  }));
}

/**
 * What a plan will change, or what a state holds: the object that `show --json` prints. It has no value unless
 * `values` or `showSensitive` is set. Plaintext needs no configuration.
 * Throws a TofucryptError: "io", "wrong-key" and "service" as `readState` does, "malformed" for a damaged file or an
 * unknown action, and "limit" for values that are too many or too deep. A plan that it cannot read has no summary.
 * It throws "refused", with `findings`, for a plan under a key group of version 1, unless old-format is accepted.
 */
export function show(source: Source, options: ReviewOptions = {}): Promise<Summary> {
  return withReview(options, async (run, call) => summarise(await reviewedRef(run, source, options), call));
}

/**
 * What several plans will do together: the object that `show --json` prints for them. A location is a plan, or a folder
 * that is no root module, for all the plans below it. Each plan is opened with its own deployment's key.
 * If one does not open, it throws as `show` does for that one. It throws "io" for a folder with no plan.
 */
export function showPlans(locations: readonly string[], options: ReviewOptions = {}): Promise<FleetSummary> {
  return withReview(options, async (run, call) => {
    const isValid = Array.isArray(locations) && locations.every((each) => typeof each === "string" && each !== "");
    checkArgument(isValid, "locations must be a list of paths");
    return summarisePlans(await findPlans(run, locations, call), call);
  });
}

/** Whether the command's operands call for `showPlans`. */
export function areSeveral(locations: readonly string[], options: ReviewOptions): Promise<boolean> {
  return withRun(
    options,
    "working",
    async (run) => locations.length > 1 || isFolderOfPlans(run, locations[0] as string, options),
  );
}

/**
 * A plan or state as `tofu show -json` gives it, but for the key's own values. It throws as `show` does, and "refused",
 * with `findings`, if anything else could differ (uncertain-json) or would be masked (masked-json). Pass `schemas` and
 * `showSensitive`, or accept those codes and look at `missing`, `uncertain` and `masked`.
 */
export function planJson(source: Source, options: Omit<ReviewOptions, "values"> = {}): Promise<PlanJson> {
  return planJsonWithOutcome(source, options).then(({ outcome: _, ...result }) => result);
}

/** As `planJson`, with the plan's outcome, from which the command takes its exit code. */
export function planJsonWithOutcome(source: Source, options: ReviewOptions): ReturnType<typeof planJsonOf> {
  return withReview(options, async (run, call) => planJsonOf(await reviewedRef(run, source, options), call));
}

/**
 * What differs between two states: the object that `diff --json` prints. Without `next`, `old` is compared with the
 * version before it. Empty bytes count as a state with nothing in it.
 * Throws as `show` does, "refused" for a plan or a backend with no history, and "io" if there is no earlier version.
 */
export function diff(old: Source, next?: Source | undefined, options: ReviewOptions = {}): Promise<Diff> {
  return withSources(next === undefined ? [old] : [old, next], options, async ([first, second], call) =>
    compare(first, second, call),
  );
}

function reviewedRef(run: Run, source: Source, options: ReviewOptions): Promise<StateRef> {
  const isPath = typeof source === "string" && source !== "" && source !== "-";
  return isPath ? locatePlan(run, source, options) : sourceRef(run, source, options);
}

function withSources<T>(
  sources: readonly Source[],
  options: ReviewOptions,
  work: (refs: readonly [StateRef, ...StateRef[]], call: ReviewCall) => Promise<T>,
): Promise<T> {
  return withReview(options, async (run, call) => {
    const refs: StateRef[] = [];
    for (const source of sources) refs.push(await sourceRef(run, source, options));
    return work(refs as [StateRef], call);
  });
}

function withReview<T>(options: ReviewOptions, work: (run: Run, call: ReviewCall) => Promise<T>): Promise<T> {
  return withRun(options, "working", async (run) => {
    const { target, signal, values, showSensitive, accept, strict, mask = [], schemas: file } = options;
    const judge: ReviewCall["judge"] = (ref, concerns) => {
      const findings = judgeReading(run, ref, concerns, { accept, strict });
      hooksOf(options)?.onFindings?.(findings);
    };
    const schemas = once(() =>
      loadSchemas(file === undefined ? undefined : givenPath(run.site.folder, file, "the schemas")),
    );
    // A fault in the user's file is reported as that, before any key is derived.
    if (file !== undefined) await schemas();
    return work(run, { target, signal, values, showSensitive, judge, schemas, matches: await matcherOf(mask) });
  });
}
