import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { readModule } from "../../config/folder.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { about, refusal } from "../../core/errors.ts";
import { commandLine } from "../../core/printable.ts";
import { ioError } from "../../core/system-error.ts";
import { writeDurably } from "../../core/write-file.ts";
import { mayReadStates } from "../../deployments/data-sources.ts";
import { MANIFEST } from "../../deployments/manifest/manifest.ts";
import { type RootFolder, rootFolder } from "../../deployments/root-folder.ts";
import { isUnit } from "../../deployments/terragrunt/layout.ts";
import { where } from "../../hcl/index.ts";
import { guessLayouts } from "../../operations/init/layouts.ts";
import { manifestText } from "../../operations/init/manifest-text.ts";
import {
  encryptionTemplate,
  GROUP_FILE,
  GROUP_PASSPHRASE,
  groupTemplate,
  TEMPLATE_PROVIDERS,
} from "../../operations/init/template.ts";
import { openRun } from "../../operations/run.ts";
import { builtinBackends, builtinPlugins } from "../../plugins.ts";
import { plural } from "../batch-output.ts";
import { defineCommand, EXIT, type Invocation, usageError } from "../command.ts";
import { oneOf, repeated, text, toggle, valued } from "../flags.ts";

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
    compat: toggle(
      "Support OpenTofu 1.8 to 1.10, which lack ephemeral variables. Saved plans then hold the passphrase",
    ),
  },
  examples: [
    ["init", "A passphrase from a variable"],
    ["init --key-provider aws_kms", "A key in AWS KMS"],
    ["init --key-provider group --recipient age1...", "Several keys, any one of which opens the state"],
    ["init --fleet", "A tofucrypt.hcl for root modules that are deployed more than once"],
  ],

  async run(invocation) {
    const { flags, folder, terminal, protect } = invocation;
    if (flags.fleet && (flags["key-provider"] || flags.compat))
      throw usageError(
        "--fleet writes a manifest, which names no key provider",
        "to choose a key provider, run init without --fleet in each root module",
      );
    if (flags.recipient && flags["key-provider"] !== "group")
      throw usageError("--recipient is for a key group", "add --key-provider group");
    if (flags.fleet) return proposeManifest(invocation, flags.output);
    const { "key-provider": provider = "pbkdf2", output = "encryption.tofu" } = flags;
    if (flags.compat && provider === "azure_vault")
      throw refusal("azure_vault needs OpenTofu 1.11", "leave --compat out");
    const group = provider === "group" ? await groupText(flags, output) : undefined;
    const at = (path: string): RootFolder => rootFolder({ path, name: path });
    const root = at(output === "-" ? folder : dirname(resolve(folder, output)));
    const mentions = root.mentions();
    const { text, variables } = encryptionTemplate(provider, !flags.compat, mayReadStates(root, at));
    if (output === "-") return terminal.data(text).then(() => EXIT.ok);
    const path = resolve(folder, output);
    try {
      await checkPlace(path, dirname(output), variables);
      const groupPath = resolve(dirname(path), GROUP_FILE);
      if (group && existsSync(groupPath))
        throw refusal(`${GROUP_FILE} exists already, and is never overwritten`, "move it away first");
      await protect(async () => {
        await writeDurably(path, [toUtf8(text)], { exclusive: true });
        if (group) await writeDurably(groupPath, [toUtf8(group)], { exclusive: true });
      });
    } catch (error) {
      throw about(output, ioError("write it", error));
    }

    if (process.env.TF_ENCRYPTION?.trim()) terminal.warn("TF_ENCRYPTION is set, and is merged over this file");
    if (!mentions && !isUnit(root.path))
      terminal.warn(
        `this folder has no .tf files, and ${output} does not apply to the folders below it. ` +
          "Run init in each root module instead. For Terragrunt, set encryption in remote_state",
      );
    const keep = provider === "pbkdf2" ? ", and keep it safe: without it the states are lost" : "";
    const here = folder === process.cwd() ? [] : ["-C", folder];
    const next = (...words: string[]): string => commandLine("tofucrypt", ...words, ...here);
    const steps = [
      `Wrote ${output}${group ? ` and ${GROUP_FILE}` : ""}. Next:`,
      group
        ? `  1. Add your keys to ${GROUP_FILE}, and set ${GROUP_PASSPHRASE}. Wherever tofu runs, tofucrypt must be on the path.`
        : `  1. Set ${variables.map((name) => `TF_VAR_${name}`).join(" and ")}${keep}.`,
      `  2. ${next("check", "--keys")}`,
      `  3. ${next("migrate", "--from-plaintext")}   (tofu needs this first; afterwards Terraform cannot read the state)`,
      `  4. ${next("audit")}`,
      // OpenTofu takes the backend settings that Terraform saved for changed ones.
      ...(mentions?.backend ? ["  5. If you come from Terraform, add -reconfigure to your first `tofu init`."] : []),
    ];
    for (const step of steps) terminal.note(step);
    return EXIT.ok;
  },
});

async function groupText(flags: { compat?: boolean; recipient?: string[] }, output: string): Promise<string> {
  if (flags.compat)
    throw refusal(
      "a key group needs OpenTofu 1.10 or later and uses no variable, so --compat does not apply",
      "leave --compat out",
    );
  if (output === "-")
    throw usageError(
      "a key group needs two files, so it cannot be written to standard output",
      "leave -o out. To change an existing encryption block, copy from docs/recovery.md",
    );
  return groupTemplate(await (await import("../../groups/age.ts")).checkedRecipients(flags.recipient));
}

async function proposeManifest(
  { folder, terminal, signal, protect }: Omit<Invocation, "flags">,
  output: string = MANIFEST,
): Promise<number> {
  const path = resolve(folder, output);
  if (output !== "-" && existsSync(path))
    throw refusal(
      `${output} exists already, and is never overwritten`,
      "compare it with what `tofucrypt init --fleet -o -` prints",
    );
  if (output !== "-" && dirname(path) !== folder)
    throw usageError(
      "a manifest's paths start at its own folder, so it must be written here",
      "give -o a name with no folder, or use -C",
    );
  const options = { folder, cwd: process.cwd(), env: process.env, plugins: builtinPlugins, backends: builtinBackends };
  const layouts = await guessLayouts(await openRun({ ...options, noKeys: true, manifest: null }), { signal });
  if (layouts.guesses.length === 0) {
    const hint =
      layouts.units > 0
        ? "Terragrunt units need no manifest: try `tofucrypt list`"
        : "run this at the top of your repository";
    throw refusal("no root module was found below this folder", hint);
  }
  const text = manifestText(layouts, basename(folder) || "root");
  if (output === "-") return terminal.data(text).then(() => EXIT.ok);
  await protect(() => writeDurably(path, [toUtf8(text)], { exclusive: true })).catch((error) =>
    Promise.reject(about(output, ioError("write it", error))),
  );
  const flags = [
    ...(output === MANIFEST ? [] : ["--manifest", output]),
    ...(folder === process.cwd() ? [] : ["-C", folder]),
  ];
  terminal.note(
    `Wrote ${output}, with ${plural(layouts.guesses.length, "deployment")}. It is a guess: read it, and then run`,
  );
  terminal.note(`  ${commandLine("tofucrypt", "list", ...flags)}`);
  for (const file of layouts.unplaced) terminal.warn(`no deployment in it uses ${file}`);
  return EXIT.ok;
}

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
