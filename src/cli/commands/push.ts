import { about } from "../../core/errors.ts";
import { locate } from "../../inventory/finding/locate.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { findVersion } from "../../inventory/versions.ts";
import { push as pushState } from "../../operations/push.ts";
import type { Guards } from "../../transaction/admit.ts";
import { defineCommand, EXIT, type Invocation, usageError } from "../command.ts";
import {
  BACKEND_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  LINEAGE_FLAG,
  OLDER_FLAG,
  SAME_KEY_FLAG,
  WRITE_FLAGS,
} from "../flags.ts";
import { runFor, writeCall } from "../run.ts";
import { refToRead } from "../streams.ts";

const FLAGS = {
  ...LINEAGE_FLAG,
  ...JSON_FLAG,
  ...KEY_FLAGS,
  ...SAME_KEY_FLAG,
  ...FROM_FLAGS,
  ...BACKEND_FLAGS,
  ...WRITE_FLAGS,
} as const;

export const push = defineCommand({
  name: "push",
  operands: "FILE [LOCATION]",
  summary: "Encrypt a state file and store it in the backend",
  flags: { ...OLDER_FLAG, ...FLAGS },
  examples: [
    ["push errored.tfstate", "Store what a failed apply left behind"],
    ["decrypt . | jq '.serial += 1' | tofucrypt push -", "Edit a state with no plaintext on disk"],
  ],

  async run(invocation) {
    const { run, destination } = await open(invocation);
    const source = await refToRead(invocation, run, invocation.operands[0] as string);
    return store(invocation, "push", source, destination, { allowOlder: invocation.flags["allow-older"] });
  },
});

export const restore = defineCommand({
  name: "restore",
  operands: "VERSION [LOCATION]",
  summary: "Make an earlier version of a state the current one",
  flags: FLAGS,
  examples: [["restore terraform.tfstate.backup", "A version as `tofucrypt history` names it"]],

  async run(invocation) {
    const { destination } = await open(invocation);
    const source = await findVersion(destination, invocation.operands[0] as string, invocation).catch((error) =>
      Promise.reject(about(destination.label, error)),
    );
    return store(invocation, "restore", source, destination, { allowOlder: true });
  },
});

async function open(invocation: Invocation<typeof FLAGS>): Promise<{ run: Inventory; destination: StateRef }> {
  const [, location = "."] = invocation.operands;
  if (location === "-") throw usageError("a state cannot be stored in standard output", "use tofucrypt encrypt");
  const run = await runFor(invocation, "writing");
  return { run, destination: await locate(run, location, "writing", invocation) };
}

async function store(
  invocation: Invocation<typeof FLAGS>,
  name: string,
  source: StateRef,
  destination: StateRef,
  guards: Guards,
): Promise<number> {
  const { flags, operands, terminal } = invocation;
  const dryRun = flags["dry-run"] === true;
  const options = {
    ...writeCall(invocation, [name, operands[0] as string]),
    ...guards,
    allowOtherLineage: flags["allow-other-lineage"],
  };
  const result = await invocation.protect(() => pushState(source, destination, options));
  const { location, outcome, serial, replacedCopy, notes } = result;

  if (flags.json) await terminal.json({ ...result, dryRun });
  else if (outcome === "identical") terminal.note(`${location}: it holds this state already, so nothing was changed`);
  else terminal.note(`${location}: ${dryRun ? "would be stored" : "stored"} with serial ${serial}`);
  if (replacedCopy && !flags.json) terminal.note(`the replaced state is kept, encrypted, in ${replacedCopy}`);
  for (const note of notes) terminal.warn(`${location}: ${note}`);
  return dryRun && outcome === "stored" ? EXIT.findings : EXIT.ok;
}
