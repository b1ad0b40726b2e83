import { usageError } from "../core/errors.ts";
import { EXIT } from "./command.ts";
import { printFindings } from "./findings.ts";
import { optionsFor, type RunInvocation } from "./run.ts";

type InPlaceInvocation = RunInvocation & { readonly flags: { readonly output: string | undefined } };

/** `encrypt --in-place` and `decrypt --in-place`. */
export async function rewriteInPlace(invocation: InPlaceInvocation, name: "encrypt" | "decrypt"): Promise<number> {
  const { flags, operands, terminal } = invocation;
  const [given = "-"] = operands;
  if (given === "-") throw usageError("--in-place needs a file", `name one: tofucrypt ${name} --in-place FILE`);
  if (flags.output !== undefined) throw usageError("--in-place and -o exclude each other", "give one of them");
  const options = await optionsFor(invocation, name === "encrypt" ? "writing" : "reading");
  const { rewriteInPlace: rewrite } = await import("../api/states.ts");
  const { location, outcome, findings } = await rewrite(name, given, options);

  if (outcome !== "current") terminal.note(`${location}: ${options.dryRun ? "would be " : ""}${outcome}`);
  return (
    printFindings(terminal, findings, flags.strict) ||
    (options.dryRun && outcome !== "current" ? EXIT.findings : EXIT.ok)
  );
}

export function refuseDryRun({ flags }: RunInvocation): void {
  if (flags["dry-run"])
    throw usageError(
      "--dry-run needs --in-place",
      "to rehearse replacing a state with another, use `tofucrypt push --dry-run`",
    );
}
