import type { Action, PlanSummary } from "./plan-summary.ts";

/** One plan among several. */
export interface FleetPlan extends PlanSummary {
  readonly kind: "plan";
  readonly location: string;
  readonly encrypted: boolean;
  /** Null where no root module in the checkout claims it. */
  readonly deployment: string | null;
}

/** What several plans will do together. */
export interface FleetSummary {
  readonly kind: "plans";
  readonly totals: PlanSummary["totals"];
  readonly hasChanges: boolean;
  /** Planning failed for at least one. */
  readonly errored: boolean;
  /** Each object that is deleted or replaced, in any plan. */
  readonly destroys: readonly {
    readonly location: string;
    readonly deployment: string | null;
    readonly address: string;
    readonly deposed: string | null;
    readonly actions: readonly Action[];
  }[];
  readonly plans: readonly FleetPlan[];
}

export function fleetSummary(plans: readonly FleetPlan[]): FleetSummary {
  const total = (name: keyof PlanSummary["totals"]): number => plans.reduce((sum, { totals }) => sum + totals[name], 0);
  return {
    kind: "plans",
    totals: {
      import: total("import"),
      add: total("add"),
      change: total("change"),
      destroy: total("destroy"),
      forget: total("forget"),
    },
    hasChanges: plans.some(({ hasChanges }) => hasChanges),
    errored: plans.some(({ errored }) => errored),
    destroys: plans.flatMap(({ location, deployment, changes }) =>
      changes
        .filter(({ actions }) => actions.includes("delete") || actions.includes("replace"))
        .map(({ address, deposed, actions }) => ({ location, deployment, address, deposed, actions })),
    ),
    plans,
  };
}
