export type Release = readonly [major: number, minor: number, patch: number];

/** Whether a release meets conditions such as ">= 1.6, < 2". A condition that we cannot read counts as met. */
export function meets(release: Release, limit: string): boolean {
  return limit.split(",").every((condition) => {
    const [, operator = "=", number] = /^\s*(~>|[<>!]=|[<>=])?\s*v?(\d+(?:\.\d+){0,2})\s*$/.exec(condition) ?? [];
    if (number === undefined) return true;
    const wanted = number.split(".").map(Number);
    const order = Math.sign(release.map((part, i) => part - (wanted[i] ?? 0)).find(Boolean) ?? 0);
    if (operator === "~>") return order >= 0 && wanted.slice(0, -1).every((part, i) => part === release[i]);
    return operator === "!=" ? order !== 0 : operator.includes(order === 0 ? "=" : order < 0 ? "<" : ">");
  });
}
