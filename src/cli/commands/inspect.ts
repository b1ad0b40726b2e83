import { resolve } from "node:path";
import { inspect as inspectBytes } from "../../api/inspect.ts";
import { about } from "../../core/errors.ts";
import { once } from "../../core/memo.ts";
import { factsOf } from "../../core/paths.ts";
import { isUrl } from "../../core/url.ts";
import type { Inspection } from "../../format/inspect.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, JSON_FLAG, KEY_FLAGS } from "../flags.ts";
import { nameOf, readInput } from "../input.ts";

/** The flags that say where a state is. */
const { deployment, manifest, workspace, timeout } = KEY_FLAGS;
const FLAGS = {
  ...JSON_FLAG,
  ...{ deployment, manifest, workspace, timeout, var: KEY_FLAGS.var, "var-file": KEY_FLAGS["var-file"] },
  ...BACKEND_FLAGS,
};

export const inspect = defineCommand({
  name: "inspect",
  operands: "LOCATION...",
  summary: "Show a file's kind, serial, lineage and key providers, without a key",
  flags: FLAGS,
  examples: [
    ["inspect terraform.tfstate", "Which key provider wrote it?"],
    ["inspect . --workspace prod", "The state in this folder's backend"],
    ["inspect --json *.tfstate", "One object per file, then a summary"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    // A plain file needs none of the code that reads a configuration.
    const options = once(async () => (await import("../run.ts")).optionsFor(invocation, "listing"));
    let failed = 0;
    for (const operand of operands) {
      let found: Inspection;
      let [location, name] = [operand, nameOf(invocation, operand)];
      try {
        const kind = factsOf(resolve(invocation.folder, operand))?.kind;
        const isStored = operand !== "-" && (kind === "folder" || (!kind && (isUrl(operand) || operand.includes("@"))));
        const stored = isStored && (await (await import("../../api/files.ts")).readStored(operand, await options()));
        if (stored) location = name = stored.location;
        found = inspectBytes(stored ? stored.bytes : await readInput(invocation, operand));
      } catch (error) {
        terminal.error(about(name, error));
        failed++;
        continue;
      }
      if (flags.json) await terminal.json({ type: "file", location, ...found, authenticated: false });
      else await terminal.lines(describe(name, found));
    }
    if (flags.json && operands.length > 1) await terminal.json({ type: "summary", files: operands.length, failed });
    return failed > 0 ? EXIT.failure : EXIT.ok;
  },
});

function describe(name: string, { kind, encrypted, serial, lineage, keyProviders }: Inspection): string[] {
  const providers = keyProviders.flatMap(({ name, type, parameters, members }) => {
    const facts = [
      members ? "key group" : (type ?? "unknown type"),
      ...Object.entries(parameters).map((entry) => entry.join(" ")),
    ];
    const listed = (members ?? []).map(
      (member) => `    member      ${member.name} (${[member.type, member.recipient].filter(Boolean).join(", ")})`,
    );
    return [`  key provider  ${name} (${facts.join(", ")})`, ...listed];
  });
  return [
    `${name}: ${encrypted ? "encrypted" : "plaintext"} ${kind}`,
    ...(serial === null ? [] : [`  serial        ${serial}`]),
    ...(lineage === null ? [] : [`  lineage       ${lineage}`]),
    ...providers,
    "  These fields are not authenticated: only decrypting proves them.",
  ];
}
