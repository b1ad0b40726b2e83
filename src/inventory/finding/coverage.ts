import { basename, dirname, join } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import { plainArgument } from "../../config/decode.ts";
import { TofucryptError } from "../../core/errors.ts";
import { factsOf, isInside, realPath } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { MANIFEST } from "../../deployments/manifest/manifest.ts";
import { NotRendered } from "../../deployments/terragrunt/unit.ts";
import { type Attribute, evaluate } from "../../hcl/index.ts";
import type { Inventory } from "../inventory.ts";
import { loadedBy } from "../owning/variable-files.ts";
import type { NotCovered } from "../reference.ts";
import type { Scope } from "./scope.ts";

// Signs of states that a run does not reach. None is proof, so each is a note and no failure.

const STACK_FILE = "terragrunt.stack.hcl";
/** The arguments that say where a backend's states are. */
const ADDRESS = [
  "path",
  "bucket",
  "key",
  "prefix",
  "address",
  "conn_str",
  "schema_name",
  "container_name",
  "storage_account_name",
];

export async function coverageOf(inventory: Inventory, scope: Scope): Promise<NotCovered[]> {
  const { site, deployments } = inventory;
  const { found, folders } = scope;
  const all: NotCovered[] = [...found.notExamined];
  const add = (path: string, reason: string): number => all.push({ location: site.files.label(path), reason });
  for (const [path, target] of found.links)
    if (!folders.some((folder) => isInside(folder, target)))
      add(path, "links to a folder outside, and was not followed");
  for (const path of found.signs) {
    if (basename(path) === MANIFEST && realPath(path) !== deployments.manifest?.path)
      add(path, "is a manifest that this run does not use; run in its folder, or pass --manifest");
    if (basename(path) === STACK_FILE && !factsOf(join(dirname(path), ".terragrunt-stack")))
      add(path, "declares units that have not been generated; run `terragrunt stack generate`");
  }
  for (const deployment of scope.deployments) all.push(...(await gapIn(deployment)));
  // With --deployment, the other deployments' files are unused on purpose.
  if (deployments.patterns.length === 0 && !site.localOnly) all.push(...(await unusedSettings(inventory, scope)));
  return all;
}

async function gapIn({ name: location, inputs, folder, backend, site }: Deployment): Promise<NotCovered[]> {
  if (inputs.declared?.failure instanceof NotRendered)
    return [{ location, reason: "is a Terragrunt unit that was not rendered", isUnit: true }];
  if (folder.isPartial && !folder.mentions()?.backend)
    return [
      { location, reason: "may have its backend in its remote source, which tofucrypt does not fetch", isUnit: true },
    ];
  const type = site.localOnly && (await backend.type().catch(() => "local"));
  return type && type !== "local"
    ? [{ location, reason: `uses the ${type} backend, which was left out`, isChosen: true }]
    : [];
}

/** The files of backend settings, and of variables that go into a backend, that no deployment has loaded. */
async function unusedSettings(inventory: Inventory, { found, deployments }: Scope): Promise<NotCovered[]> {
  const { site } = inventory;
  const withBackend = found.signs.length > 0 ? deployments.filter(({ folder }) => folder.mentions()?.backend) : [];
  if (withBackend.length === 0) return [];
  const loaded = new Set<string | undefined>();
  for (const deployment of withBackend) {
    const { backendFlags, declared } = deployment.inputs;
    const settings = [...backendFlags, ...(declared?.backendFlags ?? [])].flatMap((flag) =>
      "path" in flag ? flag.path : [],
    );
    for (const path of [...settings, ...(await loadedBy(deployment))]) loaded.add(factsOf(path)?.identity);
  }
  const unused = found.signs.filter((path) => !loaded.has(factsOf(path)?.identity));
  if (unused.length === 0) return [];

  const backends = [];
  for (const deployment of withBackend) {
    const settings = await deployment.backend.arguments().catch(() => undefined);
    if (settings) backends.push({ folder: deployment.folder.path, ...settings });
  }
  const all: NotCovered[] = [];
  for (const path of unused) {
    const location = site.files.label(path);
    const attributes = await constantsIn(inventory, path);
    if (!isVariableFile(path) || /backend/i.test(location)) {
      const address = ADDRESS.filter((name) => attributes.has(name));
      // `init` may have saved this very file's settings.
      const isUsed = backends.some(({ values }) => address.every((name) => values[name] === attributes.get(name)));
      if (address.length > 0 && !isUsed)
        all.push({
          location,
          reason: "holds backend settings that no deployment uses; `tofucrypt init --fleet` proposes a manifest",
        });
      continue;
    }
    const [variable] = backends
      .filter(({ folder }) => isInside(folder, path))
      .flatMap(({ chosenBy }) => ADDRESS.flatMap((name) => chosenBy.get(name)?.variables ?? []))
      .filter((name) => attributes.has(name));
    if (variable)
      all.push({
        location,
        reason: `sets var.${variable} of a backend, and no deployment loads it; \`tofucrypt init --fleet\` proposes a manifest`,
      });
  }
  return all;
}

/** A file's arguments, with those that are plain text. None if it is not a list of arguments. */
export async function constantsIn({ site }: Pick<Inventory, "site">, path: string): Promise<Map<string, unknown>> {
  const textOf = (attribute: Attribute): unknown => {
    try {
      return plainArgument(attribute, evaluate(attribute.expression), { type: "string" });
    } catch {
      return undefined;
    }
  };
  try {
    const attributes = (await site.inputFiles.body({ path, label: path })).attributes();
    return new Map(Array.from(attributes, ([name, attribute]) => [name, textOf(attribute)]));
  } catch (error) {
    if (error instanceof TofucryptError) return new Map();
    throw error;
  }
}

export function namesAnAddress(attributes: ReadonlyMap<string, unknown>): boolean {
  return ADDRESS.some((name) => attributes.has(name));
}
