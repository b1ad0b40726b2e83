import { push as pushState, restore as restoreVersion } from "../../api/states.ts";
import { errorReport } from "../../core/error-report.ts";
import { usageError } from "../../core/errors.ts";
import { Stopped } from "../../core/findings.ts";
import { defineCommand, EXIT, type Invocation } from "../command.ts";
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
  const options = await optionsFor(invocation, "writing");
  const result = await call(source, destination, options).catch(async (error: unknown) => {
    if (flags.json && error instanceof Stopped) await terminal.json(heldBack(invocation, error)).catch(() => {});
    throw error;
  });
  const { location, outcome, serial, replacedCopy, findings, dryRun } = result;
  const lines = [
    outcome === "identical"
      ? `${location}: it holds this state already, so nothing was changed`
      : `${location}: ${dryRun ? "would be stored" : "stored"} with serial ${serial}`,
    ...(replacedCopy ? [`the replaced state is kept, encrypted, in ${replacedCopy}`] : []),
  ];

  if (!flags.json) for (const line of lines) terminal.note(line);
  else
    await terminal.json(result).catch((error: unknown) => {
      terminal.instead(lines);
      throw error;
    });
  return printFindings(terminal, findings, flags.strict) || (dryRun && outcome === "stored" ? EXIT.findings : EXIT.ok);
}

/** In the shape of a batch's result for a state that is held back. */
function heldBack({ flags, locks }: Invocation<typeof FLAGS>, error: Stopped): object {
  const { findings } = error;
  const location = findings[0]?.locations[0];
  return {
    location: location ?? null,
    dryRun: flags["dry-run"] === true,
    outcome: "failed",
    error: errorReport(error, location),
    stops: [...new Set(findings.map(({ code }) => code))],
    locksLeft: locks.list(),
    findings,
  };
}
