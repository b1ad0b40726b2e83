import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { readModule } from "../../config/folder.ts";
import type { Module } from "../../config/module.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { about, refusal } from "../../core/errors.ts";
import { type Finding, fails, Stopped } from "../../core/findings.ts";
import type { Call } from "../../core/plugins.ts";
import { ioError } from "../../core/system-error.ts";
import { type Accepting, findingsFor } from "../../deployments/acceptance.ts";
import { mayReadStates } from "../../deployments/root-folder.ts";
import { isUnit } from "../../deployments/terragrunt/layout.ts";
import { where } from "../../hcl/index.ts";
import { NEEDS, type Need, versionConcerns } from "../../preflight/checks/releases.ts";
import { saveEdits } from "../../transaction/config-files.ts";
import { GROUP_FILE, GROUP_PASSPHRASE, groupText } from "../keys/new-key.ts";
import type { Run } from "../run.ts";
import { encryptionTemplate, type TemplateProvider } from "./template.ts";

export interface BlockRequest {
  readonly provider: TemplateProvider;
  /** For OpenTofu before 1.11, which has no ephemeral variables. */
  readonly compat: boolean | undefined;
  /** For a key group: age public keys. */
  readonly recipients: readonly string[] | undefined;
  readonly output: string | undefined;
}

export interface Started {
  readonly text: string;
  /** The variables that the block declares. */
  readonly variables: readonly string[];
  /** For a key group: its file, and the environment variable of its passphrase. */
  readonly group: { readonly file: string; readonly variable: string } | undefined;
  readonly isModule: boolean;
  readonly hasBackend: boolean;
  readonly findings: readonly Finding[];
}

/** Writes a module's first `encryption` block. It never overwrites or hides a file. */
export async function startEncrypting(run: Run, request: BlockRequest, call: Call & Accepting): Promise<Started> {
  const { site, deployments } = run;
  const { provider, output } = request;
  const path = resolve(site.folder, output ?? "-");
  const root = deployments.folderAt(dirname(path));
  const mentions = root.mentions();
  const readsStates = mayReadStates(root, (at) => deployments.folderAt(at));
  const { runtime } = await deployments.working();
  const { text, variables } = await encryptionTemplate(request, readsStates, runtime.plugins);
  const group = provider === "group" ? { file: GROUP_FILE, variable: GROUP_PASSPHRASE } : undefined;
  const members = group && (await groupText(request.recipients));
  const findings = findingsFor(run, call);
  const started = {
    text,
    variables,
    group,
    isModule: Boolean(mentions) || isUnit(root.path),
    hasBackend: mentions?.backend === true,
  };
  if (output === undefined) return { ...started, findings: [] };
  try {
    const { versionLimits } = await checkPlace(path, dirname(output), variables);
    if (existsSync(path)) throw refusal("it exists already, and is never overwritten", "choose another name with -o");
    const groupPath = resolve(root.path, GROUP_FILE);
    if (group && existsSync(groupPath))
      throw refusal(`${GROUP_FILE} exists already, and is never overwritten`, "move it away first");
    const need = needOf(request);
    for (const concern of await versionConcerns(versionLimits, [need], runtime.context(root.path), call)) {
      const hint =
        need === NEEDS.ephemeral ? `for OpenTofu 1.8 to 1.10, pass --compat. Otherwise ${concern.hint}` : concern.hint;
      const finding = findings.add({ ...concern, hint }, { location: output, deployment: root.name });
      if (fails(finding, false)) throw new Stopped([finding]);
    }
    const created = (path: string, label: string, text: string) => ({
      path,
      label,
      before: undefined,
      after: toUtf8(text),
    });
    await saveEdits([...(members ? [created(groupPath, GROUP_FILE, members)] : []), created(path, output, text)]);
  } catch (error) {
    throw about(output, ioError("write it", error));
  }
  return { ...started, findings: findings.list() };
}

function needOf({ provider, compat }: BlockRequest): Need {
  if (provider === "pbkdf2" && !compat) return NEEDS.ephemeral;
  if (provider === "external" || provider === "group") return NEEDS.external;
  return provider === "azure_vault" ? NEEDS.azure : NEEDS.variable;
}

async function checkPlace(path: string, folderName: string, variables: readonly string[]): Promise<Module> {
  const [, stem, ending] = /^([^.].*)\.(tf|tofu)$/s.exec(basename(path)) ?? [];
  if (!stem) throw refusal("OpenTofu would not load a file of that name", "end it in .tofu, which Terraform ignores");
  const module = await readModule({ path: dirname(path), name: folderName });
  const [existing] = module.encryption;
  if (existing)
    throw refusal(
      `an encryption block exists already, at ${where(existing.at)}`,
      "change its keys with `tofucrypt key add`",
    );
  const twin = `${stem}.${ending === "tofu" ? "tf" : "tofu"}`;
  if (existsSync(resolve(dirname(path), twin))) {
    const effect =
      ending === "tofu" ? `hide ${twin} from OpenTofu, whose resources it would then destroy` : `be hidden by ${twin}`;
    throw refusal(`it would ${effect}`, "choose another name with -o");
  }
  const taken = variables.find((name) => module.variables.has(name));
  if (taken) throw refusal(`the variable ${taken} is declared already`, "print the text with -o -, and adapt it");
  return module;
}
