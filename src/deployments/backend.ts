import { relative } from "node:path";
import { type BackendArguments, backendArguments, backendType, flagArguments } from "../config/backend.ts";
import type { RootModule } from "../config/root-module.ts";
import { readSavedBackend } from "../config/saved-backend.ts";
import type { Arguments } from "../core/arguments.ts";
import { about, configError } from "../core/errors.ts";
import { once } from "../core/memo.ts";
import type { Runtime } from "../core/runtime.ts";
import type { Backend } from "../core/store.ts";
import { where } from "../hcl/index.ts";
import { LOCAL_ARGUMENTS, LocalBackend, type LocalLayout, layoutIn } from "../stores/local/layout.ts";
import type { Inputs, Site } from "./inputs.ts";
import { localPaths, type RootFolder } from "./root-folder.ts";

export interface Layout extends LocalLayout {
  /** The inputs that chose its paths. With others, the same root module has other states. */
  readonly chosenBy: BackendArguments["chosenBy"];
  /** It has a `backend "local"` block, so `init` can give it other paths. */
  readonly isDeclared: boolean;
}

/** The parts of a deployment that decide its backend. */
interface Deployed {
  readonly folder: RootFolder;
  readonly inputs: Inputs;
  readonly site: Site;
  readonly runtime: Runtime;
  readonly root: RootModule;
  workspace(): Promise<string>;
}

/** A deployment's backend, from its block, what `init` saved, and the flags. */
export class DeployedBackend {
  readonly #deployment: Deployed;

  constructor(deployment: Deployed) {
    this.#deployment = deployment;
  }

  async type(): Promise<string> {
    const { folder } = this.#deployment;
    return folder.mentions()?.backend ? backendType((await folder.module()).backend) : "local";
  }

  /** Where its local states lie. For a remote backend that is the default place, where they lay before. */
  readonly layout: () => Promise<Layout> = once(async () => {
    const { folder } = this.#deployment;
    const isDeclared =
      Boolean(folder.mentions()?.localBackend) && (await folder.module()).backend?.labels[0] === "local";
    const { values, chosenBy } = isDeclared ? await this.#arguments(LOCAL_ARGUMENTS) : NO_ARGUMENTS;
    return { ...layoutIn(folder.path, localPaths(folder, values)), chosenBy, isDeclared };
  });

  readonly store: () => Promise<Backend> = once(async () =>
    (await this.type()) === "local" ? new LocalBackend(await this.layout(), this.#deployment.site) : this.remote(),
  );

  /** A new store for a remote backend, with `overrides` above every other source of arguments. */
  async remote(overrides: Readonly<Record<string, unknown>> = {}): Promise<Backend> {
    const { folder, site, runtime } = this.#deployment;
    const block = (await folder.module()).backend;
    const name = backendType(block);
    const place = block ? where(block.at) : folder.name;
    const entry = site.backends.get(name);
    if (!entry) {
      throw configError(
        `${place}: the ${name} backend is not supported, so its states were not read`,
        "pass --local to leave backends out. To work on a copy: tofu state pull | tofucrypt encrypt -o copy.tfstate",
      );
    }
    const type = await entry.load();
    const { values } = await this.#arguments(type.arguments);
    try {
      return type.create({ ...values, ...overrides }, runtime.context(folder.path));
    } catch (error) {
      throw about(`${place}: backend "${name}"`, error);
    }
  }

  /** Its arguments, and what chose them. */
  async arguments(): Promise<BackendArguments> {
    return this.#arguments(await this.schema());
  }

  /** The arguments that its type takes. */
  async schema(): Promise<Arguments> {
    const entry = this.#deployment.site.backends.get(await this.type());
    return entry ? (await entry.load()).arguments : LOCAL_ARGUMENTS;
  }

  /** The arguments that `--backend-config` alone gives, as for a URL. */
  async flagArguments(schema: Arguments): Promise<Readonly<Record<string, unknown>>> {
    const { root, inputs, site } = this.#deployment;
    const scope = root.scope(await this.#deployment.workspace());
    return flagArguments({ flags: inputs.backendFlags, scope, files: site.inputFiles }, schema);
  }

  async #arguments(schema: Arguments): Promise<BackendArguments> {
    const { folder, root, inputs, site } = this.#deployment;
    const block = (await folder.module()).backend;
    if (!block) return NO_ARGUMENTS;
    const source = {
      block,
      folder: relative(site.cwd, folder.path) || ".",
      scope: root.scope(await this.#deployment.workspace()),
      // What `init` saved is for whichever of a folder's deployments was used last.
      saved:
        inputs.declared && !inputs.declared.usesSavedBackend ? undefined : await readSavedBackend(folder, inputs.env),
      files: site.inputFiles,
      // A tree may mix backends, and flags for a bucket mean nothing to a local one.
      flags: [
        ...(inputs.declared?.backendFlags ?? []),
        ...inputs.backendFlags.filter((flag) => schema !== LOCAL_ARGUMENTS || "path" in flag || flag.name in schema),
      ],
    };
    return backendArguments(source, schema);
  }
}

const NO_ARGUMENTS: BackendArguments = { values: {}, chosenBy: new Map() };
