import type { FleetPlan, FleetSummary } from "../../review/fleet.ts";
import { plural } from "../batch-output.ts";
import { type Entry, type Page, planEntries, type Section, totals } from "./pages.ts";

/** The totals, then what is destroyed in any module, then each module. */
export function fleetPage(fleet: FleetSummary): Page {
  const { plans, destroys } = fleet;
  // A deployment with two plans goes by their paths.
  const counts = new Map<string | null, number>();
  for (const { deployment } of plans) counts.set(deployment, (counts.get(deployment) ?? 0) + 1);
  const nameOf = ({ deployment, location }: Pick<FleetPlan, "deployment" | "location">): string =>
    deployment !== null && counts.get(deployment) === 1 ? deployment : location;

  const destroyed = destroys.map((one): Entry => {
    const deposed = one.deposed ? ` (deposed object ${one.deposed})` : "";
    return { actions: one.actions, name: `${nameOf(one)}: ${one.address}${deposed}`, details: [] };
  });
  const modules = plans.map((plan): Section => {
    const { Resources, Outputs, "Failed checks": checks, "Changed outside OpenTofu": drift } = planEntries(plan);
    return {
      name: nameOf(plan) + (plan.workspace && plan.workspace !== "default" ? ` (workspace ${plan.workspace})` : ""),
      title: totals(plan) + (plan.targeted ? " It was made with -target or -exclude." : ""),
      entries: [
        ...Resources,
        ...Outputs.map((entry) => ({ ...entry, name: `output.${entry.name}` })),
        ...checks,
        ...drift.map((entry) => ({
          ...entry,
          actions: ["drift"],
          name: `${entry.name} (${entry.actions?.includes("delete") ? "deleted" : "changed"} outside OpenTofu)`,
        })),
      ],
      isUrgent: plan.errored,
    };
  });
  const isQuiet = ({ title, entries }: Section): boolean => entries.length === 0 && title === "No changes.";
  const unchanged = modules.filter(isQuiet).map(({ name = "" }): Entry => ({ name, details: [] }));

  const failed = plans.filter(({ errored }) => errored).length;
  const changing = plans.filter(({ hasChanges }) => hasChanges).length;
  const scope = `${plural(plans.length, "plan")}, ${changing} with changes${failed > 0 ? `, ${failed} failed and incomplete` : ""}.`;
  return {
    headline: `${scope}${fleet.hasChanges ? ` ${totals({ ...fleet, errored: false })}` : ""}`,
    headlineFirst: true,
    facts: [],
    sections: [
      ...(destroyed.length > 0 ? [{ title: "Destroyed", entries: destroyed, isUrgent: true }] : []),
      ...modules.filter((module) => !isQuiet(module)),
      ...(unchanged.length > 0 ? [{ title: "No changes", entries: unchanged }] : []),
    ],
  };
}
