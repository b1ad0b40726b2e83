import { basename } from "node:path";
import { changeKey, GROUP_FILE, GROUP_PASSPHRASE, type KeyOptions, listKeys, nextCommand } from "../../api/keys.ts";
import { usageError } from "../../core/errors.ts";
import { printableText } from "../../core/printable.ts";
import type { KeyChange, Step } from "../../operations/keys/change.ts";
import type { DeploymentKeys, ListedKey } from "../../operations/keys/list.ts";
import { plural, table } from "../batch-output.ts";
import { defineCommand, EXIT, type Invocation } from "../command.ts";
import { printFindings } from "../findings.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FINDING_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  repeated,
  SAME_KEY_FLAG,
  text,
  toggle,
  WRITE_FLAGS,
  YES_FLAG,
} from "../flags.ts";
import { consent, hasPerson } from "../prompt.ts";
import { optionsFor } from "../run.ts";

const { var: variable, "var-file": varFile, deployment, timeout, manifest, "no-terragrunt": noTerragrunt } = KEY_FLAGS;
const FLEET_FLAGS = {
  ...JSON_FLAG,
  ...{ var: variable, "var-file": varFile, deployment, timeout, manifest, "no-terragrunt": noTerragrunt },
  ...{ ...BACKEND_FLAGS, exclude: BATCH_FLAGS.exclude, concurrency: BATCH_FLAGS.concurrency },
  ...FINDING_FLAGS,
} as const;
const STEP_FLAGS = {
  "dry-run": { ...WRITE_FLAGS["dry-run"], describe: "Change nothing, and print a diff. Exit 2 if there is one" },
  ...YES_FLAG,
  ...FLEET_FLAGS,
} as const;

const MAX_LISTED = 20;

export const keyAdd = defineCommand({
  name: "key add",
  operands: "NAME [LOCATION...]",
  summary: "Let every module, and every reader of its states, read with a new key",
  flags: {
    "key-provider": text("pbkdf2, aws_kms, gcp_kms, azure_vault, openbao, external, or group for a key group"),
    set: repeated("An argument of the key provider, as ARG=VALUE, ARG=var.NAME or ARG=local.NAME. A group has `file`"),
    recipient: repeated("For a key group whose file is new: add this age public key as a recovery key"),
    "readers-of": text(
      "The key is another repository's: give it only to the readers of the states that match this glob",
    ),
    compat: toggle(
      "Support OpenTofu 1.8 to 1.10, which lack ephemeral variables. Saved plans then hold the passphrase",
    ),
    ...STEP_FLAGS,
  },
  examples: [
    ["key add main --key-provider aws_kms --set kms_key_id=alias/states", "A key in AWS KMS"],
    ["key add next --key-provider pbkdf2 --dry-run", "The edits for a passphrase in TF_VAR_next_passphrase"],
    ["key add main", "Give an existing key to the readers that lack it"],
    ["key add main --key-provider pbkdf2 --readers-of 's3://acme/net/*'", "Read another repository's states"],
  ],

  async run(invocation) {
    const {
      "key-provider": keyProvider,
      set = [],
      compat,
      recipient: recipients,
      "readers-of": readersOf,
    } = invocation.flags;
    const pairs = set.map((given) => {
      const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(given) ?? [];
      if (!name) throw usageError("--set needs ARG=VALUE", "for example, --set kms_key_id=alias/states");
      return [name, value];
    });
    const name = invocation.operands[0] as string;
    return takeStep(invocation, {
      step: "add",
      name,
      keyProvider,
      set: Object.fromEntries(pairs),
      compat,
      recipients,
      readersOf,
    });
  },
});

export const keyUse = defineCommand({
  name: "key use",
  operands: "NAME [LOCATION...]",
  summary: "Make a key the one that encrypts, and keep the others as fallbacks",
  flags: { ...STEP_FLAGS, ...SAME_KEY_FLAG },
  examples: [
    ["key use main", "Once every pipeline has the commit of `key add`"],
    ["key use plaintext", "The way back, after `key add plaintext` if others share the states"],
  ],
  run: (invocation) => takeStep(invocation, { step: "use", name: invocation.operands[0] as string }),
});

export const keyRemove = defineCommand({
  name: "key remove",
  operands: "NAME [LOCATION...]",
  summary: "Remove a key that nothing needs any more",
  flags: STEP_FLAGS,
  examples: [
    ["key remove old", "After migrate and scrub"],
    ["key remove plaintext", "Refuse plaintext from now on"],
  ],
  run: (invocation) => takeStep(invocation, { step: "remove", name: invocation.operands[0] as string }),
});

export const keyList = defineCommand({
  name: "key list",
  operands: "[LOCATION...]",
  summary: "Show each deployment's keys, what needs them, and the next command",
  flags: FLEET_FLAGS,
  examples: [["key list", "Where does the change of keys stand?"]],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const options = {
      ...(await optionsFor(invocation, "reading")),
      locations: operands.length > 0 ? operands : undefined,
    };
    const rows = [["DEPLOYMENT", "KEY", "PROVIDER", "ROLE", "NEEDED BY"]];
    let hasKey = false;
    let status: number = EXIT.ok;
    for await (const result of listKeys(options)) {
      if (flags.json) await terminal.json(result);
      if (result.type === "deployment") {
        hasKey ||= result.keys.some(({ keyProvider }) => keyProvider);
        rows.push(...rowsOf(result));
        continue;
      }
      const next = result.next ?? (hasKey ? null : "key add main --key-provider pbkdf2");
      const last = next ? `Next: ${await nextCommand(next.split(" "), options)}` : "No change of keys is under way.";
      if (!flags.json) await terminal.lines([...table(rows), "", last]);
      status = printFindings(terminal, result.findings, flags.strict);
    }
    return status;
  },
});

async function takeStep(invocation: Invocation<typeof STEP_FLAGS>, step: Step): Promise<number> {
  const { flags, operands, terminal, signal } = invocation;
  const locations = operands.slice(1);
  const options = {
    ...(await optionsFor(invocation, step.step === "use" ? "writing" : "reading")),
    locations: locations.length > 0 ? locations : undefined,
  };
  const confirm = async ({ files }: KeyChange): Promise<void> => {
    const lines = files.slice(0, MAX_LISTED).map(({ outcome, location }) => `would be ${outcome}  ${location}`);
    await consent([...lines, `Change ${plural(files.length, "file")}? --dry-run shows the diff.`], signal);
  };
  const change = await changeKey(step, options, flags.yes || !hasPerson() ? undefined : confirm);
  const { files, byHand, findings } = change;
  if (flags.json) await terminal.json(change);
  // A diff keeps the line ends of its files.
  else if (flags["dry-run"])
    await terminal.data(files.map(({ diff }) => diff.split("\r\n").map(printableText).join("\r\n")).join(""));
  else if (!terminal.quiet)
    await terminal.lines(files.map(({ outcome, location }) => `${outcome.padEnd(7)}  ${location}`));
  const status = printFindings(terminal, findings, flags.strict);
  for (const { location, text } of flags.json ? [] : byHand)
    await terminal.lines([`# To put in ${location}:`, ...text.split("\n")]);
  for (const line of lastLines(step, change, flags["dry-run"] ? undefined : await whatNext(step, options)))
    terminal.note(line);
  return status || (flags["dry-run"] && files.length > 0 ? EXIT.findings : EXIT.ok);
}

async function whatNext(request: Step, options: KeyOptions): Promise<string> {
  const { step, name } = request;
  if (step === "remove") return "Merge this.";
  if (request.step === "add" && request.readersOf !== undefined)
    return "Merge this. Once every pipeline has it, the owner of those states can use the key.";
  if (step === "add")
    return `Merge this. Once every pipeline has it, run: ${await nextCommand(["key", "use", name], options)}`;
  // `migrate` makes the checks that this step has made, so it needs the same exceptions.
  const accepted = [
    ...(options.accept ?? []).flatMap((code) => ["--accept", code]),
    ...(options.sameKey ? ["--same-key"] : []),
  ];
  const words = ["migrate", ...(name === "plaintext" ? ["--to-plaintext"] : []), ...accepted];
  return `Merge this. Then run: ${await nextCommand(words, options)}`;
}

/** `next` is undefined in a dry run. */
function lastLines(request: Step, change: KeyChange, next: string | undefined): string[] {
  const { files, byHand, variables, removedVariables, hasUntriedPassphrase } = change;
  if (files.length + byHand.length === 0) return ["Nothing to change: this step is done."];
  const some = (names: readonly string[]): string =>
    names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
  return [
    ...variables.map(
      ({ name, description, deployments }) =>
        `Before you merge, set TF_VAR_${name} wherever tofu runs${String(deployments) === "." ? "" : ` in ${some(deployments)}`}. ${description}`,
    ),
    ...(request.step === "add" && request.keyProvider === "group"
      ? groupLines(request.set?.file ?? GROUP_FILE, files)
      : []),
    ...(removedVariables.length > 0
      ? [
          `No longer needed: ${removedVariables.map((each) => `var.${each}`).join(", ")}. tofu refuses a -var for what is not declared.`,
        ]
      : []),
    ...(hasUntriedPassphrase
      ? ["This passphrase has opened no state yet. Make sure that it is the one in your secret store."]
      : []),
    next ?? `Dry run, nothing was changed. ${plural(files.length, "file")} would be.`,
  ];
}

function groupLines(file: string, files: KeyChange["files"]): string[] {
  const isNew = files.some(({ location, outcome }) => outcome === "created" && basename(location) === basename(file));
  return [
    ...(isNew
      ? [`${file} takes a passphrase from ${GROUP_PASSPHRASE}. Put your own keys there before \`key use\`.`]
      : []),
    "Wherever tofu runs, tofucrypt must be on the path, and the group's keys within reach.",
  ];
}

function rowsOf({ deployment, keys }: DeploymentKeys): string[][] {
  const nouns = { version: "old version", copy: "backup", elsewhere: "other file" } as Record<string, string>;
  const needed = ({ neededBy }: ListedKey): string =>
    [...new Set(neededBy.map(({ kind }) => kind))]
      .map((kind) => plural(neededBy.filter((need) => need.kind === kind).length, nouns[kind] ?? kind))
      .join(", ") || "nothing";
  return keys.map((key, i) => [i > 0 ? "" : deployment, key.name, key.keyProvider ?? "", key.role, needed(key)]);
}
