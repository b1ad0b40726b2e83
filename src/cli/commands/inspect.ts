import { about } from "../../core/errors.ts";
import { type Inspection, inspect as inspectBytes } from "../../format/inspect.ts";
import { defineCommand, EXIT } from "../command.ts";
import { JSON_FLAG } from "../flags.ts";
import { nameOf, readInput } from "../input.ts";

export const inspect = defineCommand({
  name: "inspect",
  operands: "FILE...",
  summary: "Show a file's kind, serial, lineage and key providers, with no key",
  flags: JSON_FLAG,
  examples: [
    ["inspect terraform.tfstate", "Which key provider wrote it?"],
    ["inspect --json *.tfstate", "One object per file, then a summary"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    let failed = 0;
    for (const file of operands) {
      let found: Inspection;
      try {
        found = inspectBytes(await readInput(invocation, file));
      } catch (error) {
        terminal.error(about(nameOf(invocation, file), error));
        failed++;
        continue;
      }
      if (flags.json) await terminal.json({ type: "file", location: file, ...found, authenticated: false });
      else await terminal.lines(describe(nameOf(invocation, file), found));
    }
    if (flags.json && operands.length > 1) await terminal.json({ type: "summary", files: operands.length, failed });
    return failed > 0 ? EXIT.failure : EXIT.ok;
  },
});

function describe(name: string, { kind, encrypted, serial, lineage, keyProviders }: Inspection): string[] {
  const providers = keyProviders.map(({ name, type, parameters }) => {
    const facts = [type ?? "unknown type", ...Object.entries(parameters).map((entry) => entry.join(" "))];
    return `  key provider  ${name} (${facts.join(", ")})`;
  });
  return [
    `${name}: ${encrypted ? "encrypted" : "plaintext"} ${kind}`,
    ...(serial === null ? [] : [`  serial        ${serial}`]),
    ...(lineage === null ? [] : [`  lineage       ${lineage}`]),
    ...providers,
    "  These fields are not authenticated: only decrypting proves them.",
  ];
}
