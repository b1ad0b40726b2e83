import type { VariableFlag } from "../config/assignments.ts";
import { selectedWorkspace } from "../config/folder.ts";
import { passphraseSettings, withPassphrase } from "../config/passphrase.ts";
import { RootModule } from "../config/root-module.ts";
import { memo, once } from "../core/memo.ts";
import type { Call, Environment } from "../core/plugins.ts";
import type { Runtime } from "../core/runtime.ts";
import type { Settings } from "../core/settings.ts";
import { Engine } from "../engine/engine.ts";
import { layoutIn, localWorkspaces } from "../stores/local/layout.ts";
import { DeployedBackend } from "./backend.ts";
import { hasWorkspace, type Inputs, type Site } from "./inputs.ts";
import type { RootFolder } from "./root-folder.ts";

export interface Workspaces {
  /** The selected one first. `--workspace` adds none, as it may be mistyped. */
  readonly names: readonly string[];
  /** False when the backend could not be listed. */
  readonly complete: boolean;
}

export interface OldInputs {
  /** The flag or block that gives them. */
  readonly name: string;
  readonly source: "flag" | "previous";
  readonly deployment: Deployment;
  /** The variables that they set. Undefined where they bring a configuration of their own. */
  readonly variableFlags: readonly VariableFlag[] | undefined;
  /** Where only its wrapper knows what the earlier environment means: the keys that it gives then. */
  readonly observed?: Pick<Deployment, "keys"> | undefined;
  readonly failure?: unknown;
}

/** Gives a deployment's keys again after it was closed. It is what a run keeps in place of an engine. */
export type OpenEngine = () => Promise<Engine>;

/** One root module with one set of inputs. Nothing is read or contacted before it is needed. */
export class Deployment {
  readonly name: string;
  readonly folder: RootFolder;
  readonly inputs: Inputs;
  readonly site: Site;
  readonly runtime: Runtime;
  readonly root: RootModule;
  readonly backend: DeployedBackend = new DeployedBackend(this);
  readonly #engines = new Map<string, Promise<Engine>>();
  readonly #answers = new Map<string, Promise<string | undefined>>();
  /** The copies of this deployment under other inputs, which are closed with it. */
  readonly #variants: Deployment[] = [];
  #workspaces: Promise<Workspaces> | undefined;

  constructor(parts: Pick<Deployment, "name" | "folder" | "inputs" | "site" | "runtime">) {
    const { name, folder, inputs, site, runtime } = parts;
    this.name = name;
    this.folder = folder;
    this.inputs = inputs;
    this.site = site;
    this.runtime = runtime;
    this.root = new RootModule(folder, {
      ...inputs,
      ...inputs.declared,
      variableFlags: [...(inputs.declared?.variableFlags ?? []), ...inputs.variableFlags],
      functionFiles: folder.functionFiles,
      module: folder.module,
      files: site.inputFiles,
      cwd: folder.cwd ?? (folder.path === site.folder ? site.cwd : folder.path),
      ask: (variable) => memo(this.#answers, variable, async () => inputs.ask?.(variable)),
    });
  }

  /** The same root module with other inputs, for comparing keys. It asks the user nothing new. */
  with(changes: Partial<Inputs>): Deployment {
    const noOthers = { fromConfigs: [], fromVarFiles: [], fromPassphrases: [] };
    const ask = async (variable: string): Promise<string | undefined> => this.#answers.get(variable);
    return new Deployment({ ...this, inputs: { ...this.inputs, ...noOthers, ask, ...changes } });
  }

  /** Drops its evaluated keys, which are most of its memory. They are evaluated again, from the same inputs, if needed. */
  close(): void {
    this.#engines.clear();
    this.root.close();
    for (const variant of this.#variants) variant.close();
  }

  #variant(changes: Partial<Inputs>): Deployment {
    const variant = this.with(changes);
    this.#variants.push(variant);
    return variant;
  }

  /** Whether `--config` or a passphrase flag stands in for its own keys. */
  get keysOverridden(): boolean {
    return this.inputs.config !== undefined || this.inputs.passphrase !== undefined;
  }

  /** This deployment without `--config` or a passphrase flag, as its own `tofu` sees it. */
  readonly own: () => Deployment = once(() =>
    this.keysOverridden ? this.#variant({ config: undefined, passphrase: undefined, keyName: undefined }) : this,
  );

  /** The same for its outline, and for a copy with other flags. */
  get id(): string {
    return `${this.name}\0${this.folder.path}`;
  }

  isSameAs(other: Deployment): boolean {
    return other.id === this.id;
  }

  /** The workspace that `tofu` would use, unless the user named another. */
  async workspace(): Promise<string> {
    return this.inputs.workspace ?? this.#selected();
  }

  /** Whether this workspace is one of its own. */
  covers(workspace: string | undefined): boolean {
    return workspace === undefined || hasWorkspace(this.inputs.declared, workspace);
  }

  /** Throws if its inputs are not all known. */
  checkKnown(): void {
    if (this.inputs.declared?.failure) throw this.inputs.declared.failure;
  }

  workspaces(call: Call): Promise<Workspaces> {
    this.#workspaces ??= this.#listWorkspaces(call);
    return this.#workspaces;
  }

  /** The keys in use. `storedName` is the PBKDF2 entry that a passphrase flag writes, unless `--key-name` is given. */
  async keys(workspace?: string, storedName?: string): Promise<Engine> {
    const { passphrase, keyName } = this.inputs;
    this.checkKnown();
    const name = workspace ?? (await this.workspace());
    return memo(
      this.#engines,
      JSON.stringify([name, passphrase && !keyName && storedName].filter(Boolean)),
      async () => {
        const settings = passphrase
          ? passphraseSettings(passphrase.text, keyName, storedName)
          : await this.root.settings(name);
        if (settings.absent && this.inputs.declared?.ignoredBlock) throw this.inputs.declared.ignoredBlock;
        const { path, work = path } = this.folder;
        return new Engine(this.runtime, work, settings, await this.#earlierKeys(name, settings));
      },
    );
  }

  /** A function that calls `keys`, for a worklist that must not keep the engine in memory. */
  keysLater(workspace?: string, storedName?: string): OpenEngine {
    return () => this.keys(workspace, storedName);
  }

  async #earlierKeys(workspace: string, settings: Settings): Promise<Settings[]> {
    const earlier = await Promise.all(this.#earlier().map(({ deployment }) => deployment.root.settings(workspace)));
    const passphrases = (this.inputs.fromPassphrases ?? []).map(({ text }) => text);
    const previous = this.#previous().map(({ deployment, failure, observed }) =>
      whenNeeded(deployment.inputs.env, async () =>
        failure
          ? Promise.reject(failure)
          : ((await observed?.keys(workspace))?.settings ?? deployment.root.settings(workspace)),
      ),
    );
    return [
      ...earlier,
      ...previous,
      ...passphrases.flatMap((old) => [passphraseSettings(old), withPassphrase(settings, old)]),
    ];
  }

  /** This deployment under each set of earlier inputs that a flag or the manifest gives. */
  oldInputs(): OldInputs[] {
    return [...this.#earlier(), ...this.#previous()];
  }

  readonly #earlier: () => OldInputs[] = once(() => {
    const { fromConfigs = [], fromVarFiles = [], variableFlags, ask } = this.inputs;
    // TF_ENCRYPTION holds the new key, and must not override the old configuration's.
    const env = { ...this.inputs.env, TF_ENCRYPTION: undefined };
    const old = (name: string, files: readonly VariableFlag[], changes?: Partial<Inputs>): OldInputs => ({
      name,
      source: "flag",
      variableFlags: changes ? undefined : files,
      deployment: this.#variant({ variableFlags: [...variableFlags, ...files], ask, ...changes }),
    });
    const fileLists = fromVarFiles.length > 0 ? fromVarFiles.map((file) => [file]) : [[]];
    return [
      ...fromConfigs.flatMap((config) => fileLists.map((files) => old("--from-config", files, { config, env }))),
      ...fromVarFiles.map((file) => old("--from-var-file", [file])),
    ];
  });

  readonly #previous: () => OldInputs[] = once(() => {
    const { declared, env, variableFlags } = this.inputs;
    return (declared?.previous ?? []).map((old) => ({
      name: "the manifest's previous block",
      source: "previous",
      variableFlags: old.env.TF_ENCRYPTION || old.observed ? undefined : old.variableFlags,
      deployment: this.#variant({
        env: { ...env, ...old.env },
        variableFlags: [...variableFlags, ...old.variableFlags],
      }),
      observed: old.observed,
      failure: old.failure,
    }));
  });

  async #selected(): Promise<string> {
    const { declared, env } = this.inputs;
    return declared ? (declared.workspace ?? (env.TF_WORKSPACE || "default")) : selectedWorkspace(this.folder, env);
  }

  async #listWorkspaces(call: Call): Promise<Workspaces> {
    if (this.inputs.declared?.workspace) return { names: [this.inputs.declared.workspace], complete: true };
    const layout = await this.backend.layout().catch(() => layoutIn(this.folder.path));
    const all = new Set([await this.#selected(), ...localWorkspaces(layout)]);
    const own = (complete: boolean): Workspaces => ({ names: [...all].filter((name) => this.covers(name)), complete });
    try {
      if (this.site.localOnly && (await this.backend.type()) !== "local") return own(false);
      for await (const { workspace } of (await this.backend.store()).list(call)) if (workspace) all.add(workspace);
      return own(true);
    } catch {
      // A backend that fails is reported where its states are needed.
      return own(false);
    }
  }
}

/** Settings that are loaded only for a file that no earlier method opened. A retired key need not be set any more. */
function whenNeeded(env: Environment, load: () => Promise<Settings>): Settings {
  let loaded: Settings | undefined;
  return {
    env,
    providers: [],
    methods: [],
    targetNames: [],
    sawWorkspace: () => loaded?.sawWorkspace?.() ?? false,
    async target(name) {
      loaded = await load();
      return loaded.target(name);
    },
  };
}
