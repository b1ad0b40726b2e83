import { compareStrings } from "../../hcl/index.ts";

/** In the order in which OpenTofu lists the limits at one version. */
const OPERATORS = [">", ">=", "=", "~> patch", "~>", "<=", "<", "!="];
const LIMIT = /^\s*(=|!=|[<>]=?|~>)?\s*v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(-[^+\s]+)?(\+\S+)?\s*$/;

/** A provider's version constraints as OpenTofu prints them: each once, in full, and from the lowest version up. */
export function versionConstraint(constraints: readonly string[]): string | undefined {
  const limits = constraints
    .flatMap((constraint) => constraint.split(","))
    .map((limit) => {
      const [, operator = "=", major, minor, patch, prerelease = "", build = ""] = LIMIT.exec(limit) ?? [];
      const numbers = [major, minor, patch].map((digits) => Number(digits ?? 0));
      const kind = operator === "~>" && patch !== undefined ? "~> patch" : operator;
      const version = numbers.slice(0, kind === "~>" ? 2 : 3).join(".") + prerelease + build;
      // A release comes after its prereleases.
      const order = `${numbers.map((number) => String(number).padStart(20, "0"))} ${prerelease || "~"} ${build}`;
      return {
        order: `${order} ${OPERATORS.indexOf(kind)}`,
        text: operator === "=" ? version : `${operator} ${version}`,
      };
    })
    .sort((a, b) => compareStrings(a.order, b.order));
  return [...new Set(limits.map(({ text }) => text))].join(", ") || undefined;
}
