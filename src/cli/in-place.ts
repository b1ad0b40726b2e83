import { about } from "../core/errors.ts";
import { locate } from "../inventory/finding/locate.ts";
import { decryptFile, encryptFile, rewriteFile } from "../operations/rewrite/steps.ts";
import { EXIT, usageError } from "./command.ts";
import { type RunInvocation, runFor, writeCall } from "./run.ts";

type InPlaceInvocation = RunInvocation & { readonly flags: { readonly output: string | undefined } };

const COMMANDS = {
  encrypt: { step: encryptFile, purpose: "writing" },
  decrypt: { step: decryptFile, purpose: "reading" },
} as const;

/** `encrypt --in-place` and `decrypt --in-place`. */
export async function rewriteInPlace(invocation: InPlaceInvocation, name: keyof typeof COMMANDS): Promise<number> {
  const { flags, operands, terminal } = invocation;
  const [location = "-"] = operands;
  if (location === "-") throw usageError("--in-place needs a file", `name one: tofucrypt ${name} --in-place FILE`);
  if (flags.output !== undefined) throw usageError("--in-place and -o exclude each other", "give one of them");
  const { step, purpose } = COMMANDS[name];
  const call = writeCall(invocation, [name, "--in-place"]);
  const ref = await locate(await runFor(invocation, purpose), location, "writing", call);
  const {
    outcome,
    notes = [],
    warnings = [],
  } = await invocation
    .protect(() => rewriteFile(ref, step, call))
    .catch((error) => Promise.reject(about(ref.label, error)));

  if (outcome !== "current") terminal.note(`${ref.label}: ${call.dryRun ? "would be " : ""}${outcome}`);
  for (const note of notes) terminal.note(`${ref.label}: ${note}`);
  for (const warning of warnings) terminal.warn(`${ref.label}: ${warning}`);
  return call.dryRun && outcome !== "current" ? EXIT.findings : EXIT.ok;
}

export function refuseDryRun({ flags }: RunInvocation): void {
  if (flags["dry-run"]) throw usageError("--dry-run needs --in-place", "without --in-place no stored file changes");
}
