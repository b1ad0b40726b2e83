// Writes npm-shrinkwrap.json for `npm pack` and `npm publish`, so that users get the versions that were tested.
// `--remove` deletes it afterwards, since npm would prefer it to package-lock.json.
import { readFileSync, rmSync, writeFileSync } from "node:fs";

const SHRINKWRAP = new URL("../npm-shrinkwrap.json", import.meta.url);

if (process.argv.includes("--remove")) {
  rmSync(SHRINKWRAP, { force: true });
} else {
  const lock = JSON.parse(readFileSync(new URL("../package-lock.json", import.meta.url)));
  // npm would install the development packages too. Without `resolved`, each user's own registry is asked.
  const packages = Object.entries(lock.packages)
    .filter(([, { dev }]) => !dev)
    .map(([path, { resolved, devDependencies, devOptional, ...entry }]) => [
      path,
      devOptional ? { ...entry, optional: true } : entry,
    ]);
  writeFileSync(SHRINKWRAP, `${JSON.stringify({ ...lock, packages: Object.fromEntries(packages) }, null, 2)}\n`);
}
