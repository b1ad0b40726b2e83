import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { readModule } from "../../config/folder.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { about, refusal } from "../../core/errors.ts";
import { commandLine } from "../../core/printable.ts";
import { ioError } from "../../core/system-error.ts";
import { writeDurably } from "../../core/write-file.ts";
import { where } from "../../hcl/index.ts";
import { encryptionTemplate, TEMPLATE_PROVIDERS } from "../../operations/template.ts";
import { defineCommand, EXIT } from "../command.ts";
import { oneOf, text, toggle, valued } from "../flags.ts";

export const init = defineCommand({
  name: "init",
  operands: "",
  summary: "Write an encryption configuration, with no secret in it",
  flags: {
    "key-provider": valued(
      `${TEMPLATE_PROVIDERS.join(", ")} (default: pbkdf2)`,
      oneOf("--key-provider", TEMPLATE_PROVIDERS),
    ),
    output: { ...text("The file to write, or - (default: encryption.tofu)"), alias: "o" },
    compat: toggle("For OpenTofu 1.8 to 1.10, which lack ephemeral variables; saved plans then hold the passphrase"),
  },
  examples: [
    ["init", "A passphrase from a variable"],
    ["init --key-provider aws_kms", "A key in AWS KMS"],
  ],

  async run({ flags, folder, terminal, protect }) {
    const { "key-provider": provider = "pbkdf2", output = "encryption.tofu" } = flags;
    if (flags.compat && provider === "azure_vault")
      throw refusal("azure_vault needs OpenTofu 1.11", "leave --compat out");
    const { text, variables } = encryptionTemplate(provider, !flags.compat);
    if (output === "-") return terminal.data(text).then(() => EXIT.ok);
    const path = resolve(folder, output);
    try {
      await checkPlace(path, dirname(output), variables);
      await protect(() => writeDurably(path, [toUtf8(text)], { exclusive: true }));
    } catch (error) {
      throw about(output, ioError("write it", error));
    }

    if (process.env.TF_ENCRYPTION?.trim()) terminal.warn("TF_ENCRYPTION is set, and is merged over this file");
    const keep = provider === "pbkdf2" ? ", and keep it safe: without it the states are lost" : "";
    const here = folder === process.cwd() ? [] : ["-C", folder];
    const next = (...words: string[]): string => commandLine("tofucrypt", ...words, ...here);
    const steps = [
      `Wrote ${output}. Next:`,
      `  1. Set ${variables.map((name) => `TF_VAR_${name}`).join(" and ")}${keep}.`,
      `  2. ${next("check", "--keys")}`,
      `  3. ${next("migrate", "--from-plaintext")}   (until then, tofu refuses the plaintext state)`,
      `  4. ${next("audit")}`,
    ];
    for (const step of steps) terminal.note(step);
    return EXIT.ok;
  },
});

async function checkPlace(path: string, folderName: string, variables: readonly string[]): Promise<void> {
  const [, stem, ending] = /^([^.].*)\.(tf|tofu)$/s.exec(basename(path)) ?? [];
  if (!stem) throw refusal("OpenTofu would not load a file of that name", "end it in .tofu, which Terraform ignores");
  const module = await readModule({ path: dirname(path), name: folderName });
  const [existing] = module.encryption;
  if (existing) throw refusal(`an encryption block exists already, at ${where(existing.at)}`, "edit that one");
  const twin = `${stem}.${ending === "tofu" ? "tf" : "tofu"}`;
  if (existsSync(resolve(dirname(path), twin))) {
    const effect =
      ending === "tofu" ? `hide ${twin} from OpenTofu, whose resources it would then destroy` : `be hidden by ${twin}`;
    throw refusal(`it would ${effect}`, "choose another name with -o");
  }
  const taken = variables.find((name) => module.variables.has(name));
  if (taken) throw refusal(`the variable ${taken} is declared already`, "print the text with -o -, and adapt it");
}
