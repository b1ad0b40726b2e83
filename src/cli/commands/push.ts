import { push as pushState, restore as restoreVersion } from "../../api/states.ts";
import { defineCommand, EXIT, type Invocation, usageError } from "../command.ts";
import { printFindings } from "../findings.ts";
import {
  BACKEND_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  GUARD_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  SAME_KEY_FLAG,
  WRITE_FLAGS,
} from "../flags.ts";
import { optionsFor } from "../run.ts";

const FLAGS = {
  ...JSON_FLAG,
  ...KEY_FLAGS,
  ...FINDING_FLAGS,
  ...SAME_KEY_FLAG,
  "allow-other-lineage": GUARD_FLAGS["allow-other-lineage"],
  ...FROM_FLAGS,
  ...BACKEND_FLAGS,
  ...WRITE_FLAGS,
} as const;

export const push = defineCommand({
  name: "push",
  operands: "FILE [LOCATION]",
  summary: "Encrypt a state file and store it in the backend",
  flags: { ...FLAGS, ...GUARD_FLAGS },
  examples: [
    ["push errored.tfstate", "Store what a failed apply left behind"],
    ["decrypt . | jq '.serial += 1' | tofucrypt push -", "Edit a state with no plaintext on disk"],
  ],
  run: (invocation) => store(invocation, pushState),
});

export const restore = defineCommand({
  name: "restore",
  operands: "VERSION [LOCATION]",
  summary: "Make an earlier version of a state the current one",
  flags: FLAGS,
  examples: [["restore terraform.tfstate.backup", "A version as `tofucrypt history` names it"]],
  run: (invocation) => store(invocation, restoreVersion),
});

async function store(invocation: Invocation<typeof FLAGS>, call: typeof restoreVersion): Promise<number> {
  const { flags, operands, terminal } = invocation;
  const [source = "", destination = "."] = operands;
  if (destination === "-") throw usageError("a state cannot be stored in standard output", "use tofucrypt encrypt");
  const result = await call(source, destination, await optionsFor(invocation, "writing"));
  const { location, outcome, serial, replacedCopy, findings, dryRun } = result;

  if (flags.json) await terminal.json(result);
  else if (outcome === "identical") terminal.note(`${location}: it holds this state already, so nothing was changed`);
  else terminal.note(`${location}: ${dryRun ? "would be stored" : "stored"} with serial ${serial}`);
  if (replacedCopy && !flags.json) terminal.note(`the replaced state is kept, encrypted, in ${replacedCopy}`);
  return printFindings(terminal, findings, flags.strict) || (dryRun && outcome === "stored" ? EXIT.findings : EXIT.ok);
}
