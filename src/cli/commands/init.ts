import { initFleet, MANIFEST, init as start, TEMPLATE_PROVIDERS } from "../../api/setup.ts";
import { refusal, usageError } from "../../core/errors.ts";
import { commandLine } from "../../core/printable.ts";
import { plural } from "../batch-output.ts";
import { defineCommand, EXIT, type Invocation } from "../command.ts";
import { printFindings } from "../findings.ts";
import { FINDING_FLAGS, oneOf, repeated, text, toggle, valued } from "../flags.ts";
import { optionsFor } from "../run.ts";

export const init = defineCommand({
  name: "init",
  operands: "",
  summary: "Write an encryption block, or a manifest of your deployments",
  flags: {
    "key-provider": valued(
      `${TEMPLATE_PROVIDERS.join(", ")} (default: pbkdf2)`,
      oneOf("--key-provider", TEMPLATE_PROVIDERS),
    ),
    recipient: repeated("For a key group: add this age public key as a recovery key"),
    output: { ...text("The file to write, or - (default: encryption.tofu, or tofucrypt.hcl)"), alias: "o" },
    fleet: toggle("Propose a manifest of deployments from the files below this folder"),
    local: toggle("With --fleet: do not check the guesses against remote backends"),
    compat: toggle(
      "Support OpenTofu 1.8 to 1.10, which lack ephemeral variables. Saved plans then hold the passphrase",
    ),
    accept: FINDING_FLAGS.accept,
  },
  examples: [
    ["init", "A passphrase from a variable"],
    ["init --key-provider aws_kms", "A key in AWS KMS"],
    ["init --key-provider group --recipient age1...", "Several keys, any one of which opens the state"],
    ["init --fleet", "A tofucrypt.hcl for root modules that are deployed more than once"],
  ],

  async run(invocation) {
    const { flags, folder, terminal } = invocation;
    if (flags.fleet && (flags["key-provider"] || flags.compat))
      throw usageError(
        "--fleet writes a manifest, which names no key provider",
        "to choose a key provider, run `tofucrypt key add` afterwards",
      );
    if (flags.recipient && flags["key-provider"] !== "group")
      throw usageError("--recipient is for a key group", "add --key-provider group");
    if (flags.fleet) return proposeManifest(invocation, flags.local, flags.output);
    const { "key-provider": provider = "pbkdf2", output = "encryption.tofu" } = flags;
    if (flags.compat && provider === "azure_vault")
      throw refusal("azure_vault needs OpenTofu 1.11", "leave --compat out");
    if (provider === "group") checkGroupFlags(flags.compat, output);
    const request = {
      provider,
      compat: flags.compat,
      recipients: flags.recipient,
      output: output === "-" ? undefined : output,
    };
    const { text, variables, group, isModule, hasBackend, findings } = await start(
      request,
      await optionsFor(invocation, "listing"),
    );
    if (output === "-") return terminal.data(text).then(() => EXIT.ok);

    printFindings(terminal, findings);
    if (process.env.TF_ENCRYPTION?.trim()) terminal.warn("TF_ENCRYPTION is set, and is merged over this file");
    if (!isModule)
      terminal.warn(
        `this folder has no .tf files, and ${output} does not apply to the folders below it. ` +
          "Delete it, and run `tofucrypt key add`, which edits every root module and Terragrunt unit below",
      );
    const keep = provider === "pbkdf2" ? ", and keep it safe: without it the states are lost" : "";
    const here = folder === process.cwd() ? [] : ["-C", folder];
    const next = (...words: string[]): string => commandLine("tofucrypt", ...words, ...here);
    const steps = [
      `Wrote ${output}${group ? ` and ${group.file}` : ""}. Next:`,
      group
        ? `  1. Add your keys to ${group.file}, and set ${group.variable}. Wherever tofu runs, tofucrypt must be on the path.`
        : `  1. Set ${variables.map((name) => `TF_VAR_${name}`).join(" and ")}${keep}.`,
      `  2. ${next("check", "--keys")}`,
      `  3. ${next("migrate", "--from-plaintext")}   (tofu needs this first; afterwards Terraform cannot read the state)`,
      `  4. ${next("audit")}`,
      // OpenTofu takes the backend settings that Terraform saved for changed ones.
      ...(hasBackend ? ["  5. If you come from Terraform, add -reconfigure to your first `tofu init`."] : []),
    ];
    for (const step of steps) terminal.note(step);
    return EXIT.ok;
  },
});

function checkGroupFlags(compat: boolean | undefined, output: string): void {
  if (compat)
    throw refusal(
      "a key group needs OpenTofu 1.10 or later and uses no variable, so --compat does not apply",
      "leave --compat out",
    );
  if (output === "-")
    throw usageError(
      "a key group needs two files, so it cannot be written to standard output",
      "leave -o out. To change an existing encryption block, use `tofucrypt key add`",
    );
}

async function proposeManifest(
  { folder, terminal, signal }: Omit<Invocation, "flags">,
  local: boolean | undefined,
  output: string = MANIFEST,
): Promise<number> {
  const { text, deployments, unsettled, unplaced } = await initFleet(output === "-" ? undefined : output, {
    dir: folder,
    local,
    signal,
  });
  if (output === "-") return terminal.data(text).then(() => EXIT.ok);
  const flags = [
    ...(output === MANIFEST ? [] : ["--manifest", output]),
    ...(folder === process.cwd() ? [] : ["-C", folder]),
  ];
  terminal.note(`Wrote ${output}, with ${plural(deployments, "deployment")}. It is a guess: read it, and then run`);
  terminal.note(`  ${commandLine("tofucrypt", "list", ...flags)}`);
  if (unsettled > 0) terminal.warn(`the backends did not confirm ${unsettled} of them: see the lines marked UNSETTLED`);
  for (const file of unplaced) terminal.warn(`no deployment in it uses ${file}`);
  return EXIT.ok;
}
