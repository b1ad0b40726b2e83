export const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);

/** A figure beside its limit. A limit that is missed fails the benchmark, once every section has run. */
export function against(figure, limit, unit) {
  const shown = figure.toFixed(figure < 100 ? 2 : 0);
  const isMet = Number(shown) <= limit;
  if (!isMet) process.exitCode = 1;
  return `${shown} ${unit} (limit ${limit}${isMet ? "" : ", MISSED"})`;
}
