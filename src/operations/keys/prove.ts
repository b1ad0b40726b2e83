import { PLAINTEXT } from "../../config/key-ring.ts";
import { about } from "../../core/errors.ts";
import type { Acceptance, Concern, Finding, FindingCode } from "../../core/findings.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import { isSameSecret } from "../../preflight/checks/renewal.ts";
import { providerConcerns } from "../../preflight/checks/way-back.ts";
import type { Goal } from "../../preflight/goal.ts";
import { chooseKey, type Key } from "../../preflight/key.ts";
import { preflight } from "../../preflight/preflight.ts";
import { held, ringIn } from "./readers.ts";
import { editedIn, statesInUse } from "./survey.ts";

// After `key use`, the next apply in each deployment does what `migrate` would do. So the edited configuration goes
// through the preflight of that write: every check on a key, a trial of each reader, and a real key for each state.

/** About how we would write a state, which an edit does not. */
const ABOUT_STORES: readonly FindingCode[] = ["no-lock", "digest-mismatch", "backend-caveat"];

/** `inventory` and `discovery` are of the edited configuration. Only the deployments in `changed` are proved. */
export async function prove(
  inventory: Inventory,
  discovery: Discovery,
  { name, changed }: { name: string; changed: ReadonlySet<string> },
  call: BatchOptions & { readonly acceptance: Acceptance },
): Promise<{ findings: Finding[]; hasUntriedPassphrase: boolean }> {
  const refs = await statesInUse(
    discovery,
    editedIn(discovery).filter((each) => changed.has(each.name)),
  );
  const acceptance: Acceptance = (concern, subject) =>
    ABOUT_STORES.includes(concern.code) ? "" : call.acceptance(concern, subject);
  const worklist = await preflight(inventory, { ...discovery, refs }, nextApply(name), {
    ...call,
    acceptance,
    dryRun: true,
  });
  const failed = worklist.tasks.find(({ error }) => error !== undefined);
  if (failed) throw about(failed.ref.label, failed.error);
  const findings = worklist.findings.list().filter(({ code }) => !ABOUT_STORES.includes(code));
  return { findings, hasUntriedPassphrase: worklist.hasUntriedPassphrase };
}

function nextApply(name: string): Goal<"proved"> {
  return {
    destination: "store",
    async draft({ ref, contents }, { call }) {
      const { found, plaintext } = (await contents()) ?? {};
      if (found && !plaintext) throw found.error;
      if (name === PLAINTEXT)
        return {
          found,
          actions: [{ op: "decrypt", outcome: "proved" }],
          concerns: plaintext ? providerConcerns(plaintext.bytes) : [],
        };
      const key = await chooseKey(ref.claim, { content: { kind: "state" }, found }, call);
      return { found, actions: [{ op: "seal", key, outcome: "proved" }], concerns: await samePassphrase(key) };
    },
  };
}

/** A new variable that holds the old value revokes nothing. */
async function samePassphrase({ deployment, workspace, recipe }: Key): Promise<Concern[]> {
  const { chains, keys } = await ringIn(deployment);
  for (const key of recipe.passphrase
    ? (chains.get("state") ?? []).slice(1).flatMap((method) => keys.get(method) ?? [])
    : []) {
    if (!isSameSecret(recipe.passphrase, (await held(key, deployment, workspace)).recipe?.passphrase)) continue;
    const message = `its new key has the passphrase of the key ${key.name}, so whoever has that would still open it`;
    return [{ code: "key-unchanged", message, hint: "set the new key's variable to a new passphrase" }];
  }
  return [];
}
