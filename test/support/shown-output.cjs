// Run by a guide's script as `shown-output.cjs SHOWN ACTUAL`: fails unless a command printed what the guide shows.
// "…" stands for any text, and alone on a line for further lines. Spacing and the order of lines do not count, since
// columns follow their contents and a batch reports each file as it ends.
const { readFileSync } = require("node:fs");

const linesOf = (path) =>
  readFileSync(path, "utf8")
    .split("\n")
    .map((line) => line.trim().replace(/\s+/g, " "))
    .filter(Boolean);
const [shown, actual] = process.argv.slice(2).map(linesOf);

const rest = [...actual];
const missing = shown.filter((line) => {
  if (line === "…") return false;
  const pattern = new RegExp(`^${line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("…", ".*")}$`);
  const at = rest.findIndex((other) => pattern.test(other));
  if (at >= 0) rest.splice(at, 1);
  return at < 0;
});
if (missing.length > 0 || (rest.length > 0 && !shown.includes("…"))) {
  console.error(`The guide shows:\n${shown.join("\n")}\n\nThe commands printed:\n${actual.join("\n")}`);
  process.exitCode = 1;
}
