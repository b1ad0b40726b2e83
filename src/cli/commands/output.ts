import { isatty } from "node:tty";
import { outputList } from "../../api/review.ts";
import { refusal, usageError } from "../../core/errors.ts";
import { printableText } from "../../core/printable.ts";
import { PUBLISHED_LINEAGE } from "../../core/published.ts";
import { hasMask, isList, isMapping, textOf } from "../../review/data.ts";
import { writeJson } from "../../review/json.ts";
import type { Output } from "../../review/model.ts";
import { expressionOf } from "../../review/output-text.ts";
import { outputValue } from "../../review/tofu-json.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, FROM_FLAGS, KEY_FLAGS, oneOf, TARGET_FLAG, text, toggle, valued } from "../flags.ts";
import { optionsFor } from "../run.ts";
import type { Terminal } from "../terminal.ts";

export const output = defineCommand({
  name: "output",
  operands: "[NAME...]",
  summary: "Print a state's outputs, as `tofu output` does",
  flags: {
    raw: toggle("Print one string, number or boolean as it is, with no newline"),
    json: toggle("Print JSON. As with `tofu`, it includes sensitive values"),
    format: valued(
      "state: print a plaintext state with only these outputs, for readers on Terraform",
      oneOf("--format", ["state"]),
    ),
    "show-sensitive": toggle("Print sensitive values in the list or the state too"),
    state: text("The state's location (default: this folder's state)"),
    ...KEY_FLAGS,
    ...TARGET_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
  },
  examples: [
    ["output -raw database_url", "One value, for a script"],
    ["output --json --state s3://bucket/network.tfstate", "All outputs of a state in a bucket"],
    ["output --format state vpc_id subnet_ids", "What a terraform_remote_state on Terraform can read with no key"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const [name] = operands;
    if (flags.format && (flags.raw || flags.json))
      throw usageError(`--format and --${flags.raw ? "raw" : "json"} exclude each other`, "give one of them");
    if (!flags.format && operands.length > 1)
      throw usageError("too many arguments for output", "give one name. Only --format state takes several");
    if (flags.raw && flags.json) throw usageError("--raw and --json exclude each other", "give one of them");
    if (flags.raw && name === undefined)
      throw usageError("--raw needs the name of an output", "usage: tofucrypt output --raw NAME");
    if (flags.state === "") throw usageError("--state is empty", "check the shell variable that should fill it");
    // As for `tofu`, whoever names an output or asks for JSON asks for the secret.
    const showSensitive = (name !== undefined && !flags.format) || flags.json || flags["show-sensitive"];
    const options = { ...(await optionsFor(invocation, "reading")), showSensitive };
    const { location, outputs } = await outputList(flags.state ?? ".", options);
    if (flags.format) await printState(terminal, outputs, operands, location, showSensitive);
    else if (name !== undefined) await printOne(terminal, named(outputs, name, location), flags);
    else if (flags.json) await terminal.lines(writeJson(new Map(outputs.map(outputValue)), "  ").split("\n"));
    else
      await terminal.data(
        printableText(outputs.map((each) => `${each.name} = ${listed(each, showSensitive)}\n`).join("")),
      );
    if (outputs.length === 0) terminal.warn(`${location}: it has no outputs`);
    return EXIT.ok;
  },
});

async function printState(
  terminal: Terminal,
  outputs: readonly Output[],
  names: readonly string[],
  location: string,
  showSensitive = false,
): Promise<void> {
  const hidden = showSensitive ? [] : outputs.filter(({ sensitive }) => sensitive).map(({ name }) => name);
  const refused = names.find((name) => hidden.includes(name));
  if (refused)
    throw refusal(
      `${location}: the output ${refused} is sensitive`,
      "to publish it in plaintext, pass --show-sensitive",
    );
  const wanted = names.length > 0 ? names : outputs.map(({ name }) => name).filter((name) => !hidden.includes(name));
  const chosen = new Map(wanted.map((name) => outputValue(named(outputs, name, location))));
  const state = {
    version: 4,
    terraform_version: "1.0.0",
    serial: 1,
    lineage: PUBLISHED_LINEAGE,
    outputs: chosen,
    resources: [],
  };
  await terminal.lines(writeJson(state, "  ").split("\n"));
  if (names.length === 0 && hidden.length > 0)
    terminal.warn(
      `${location}: these sensitive outputs are left out, unless you pass --show-sensitive: ${hidden.join(", ")}`,
    );
}

function listed({ value, type, sensitive }: Output, showSensitive = false): string {
  return sensitive && !showSensitive ? "<sensitive>" : expressionOf(value, type);
}

function named(outputs: readonly Output[], name: string, location: string): Output {
  const found = outputs.find((each) => each.name === name);
  if (!found) {
    const names = outputs
      .slice(0, 20)
      .map((each) => each.name)
      .join(", ");
    throw usageError(
      `${location}: it has no output named ${name}`,
      names
        ? `its outputs are: ${names}${outputs.length > 20 ? ", ..." : ""}`
        : "it has no outputs; check the workspace, or apply first",
    );
  }
  // A script would take the mask for the value.
  if (!hasMask(found.value)) return found;
  throw refusal(
    `${location}: the output ${name} holds the state's own passphrase`,
    "that is never printed; `tofucrypt decrypt` gives the whole state",
  );
}

async function printOne(
  terminal: Terminal,
  { name, value, type }: Output,
  flags: { raw?: boolean; json?: boolean },
): Promise<void> {
  if (flags.json) return terminal.lines([writeJson(value)]);
  if (!flags.raw) return terminal.data(printableText(`${expressionOf(value, type)}\n`));
  if (value !== null && !isList(value) && !isMapping(value)) return printRaw(terminal, textOf(value) ?? String(value));
  throw usageError(
    `--raw prints only a string, a number or a boolean, and ${name} is ${value === null ? "null" : "a collection"}`,
    "use --json",
  );
}

/** A pipe gets the exact text. On a terminal, control characters are escaped. */
function printRaw(terminal: Terminal, text: string): Promise<void> {
  return terminal.data(isatty(1) ? printableText(text) : text);
}
