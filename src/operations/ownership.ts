import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import { dataFolder, isConfigFile } from "../config/folder.ts";
import type { RootModule } from "../config/root-module.ts";
import { decodeText, toUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import { memo } from "../core/memo.ts";
import { isSavedBackend } from "../format/recognise.ts";
import { archiveOf, archivePrefix } from "../stores/archive.ts";
import { isOurs, statesBehind } from "../stores/local/names.ts";
import { defaultLayout, type LocalLayout, localState, localWorkspaces, type RootBackends } from "./backends.ts";
import type { Keyring } from "./keyring.ts";
import { factsOf, isInside, namesIn, realPath } from "./walk.ts";

// Whose key: a state that is written under the wrong one locks its owner out, and no verification notices.

export interface Owner {
  readonly owner: RootModule;
  /** Where the file's path tells it. */
  readonly workspace: string | undefined;
}

export interface Claim extends Owner {
  /** The path under which OpenTofu opens the file, and beside which it looks for the lock's info. */
  readonly path: string;
}

export const STATE_NAME = /\.tfstate(\.\d+)?(\.backup)?$/;

export class Ownership {
  /** By the file's identity: the states that local backends name, and their backups. */
  readonly claims = new Map<string, Claim[]>();
  /** Root modules with a local backend whose paths could not be worked out. */
  readonly unknown = new Map<RootModule, unknown>();
  readonly #keyring: Keyring;
  readonly #backends: RootBackends;
  readonly #label: (path: string) => string;
  readonly #texts = new Map<string, Mentions | undefined>();
  readonly #isRoot = new Map<string, Promise<boolean>>();
  readonly #holdsState = new Set<string>();
  readonly #layouts = new Map<RootModule, LocalLayout>();

  constructor(keyring: Keyring, backends: RootBackends, label: (path: string) => string) {
    this.#keyring = keyring;
    this.#backends = backends;
    this.#label = label;
  }

  module(folder: string): RootModule {
    return this.#keyring.root({ path: folder, name: this.#label(folder) });
  }

  /** A state found by its content makes a root module of its folder, as one named *.tfstate does. */
  noteState(path: string): void {
    this.#holdsState.add(dirname(path));
  }

  /** Whether the folder may have a backend block. Most do not, and are then never parsed. */
  mayHaveBackend(folder: string): boolean {
    return this.#mentions(folder)?.backend ?? false;
  }

  isRoot(folder: string): Promise<boolean> {
    return memo(this.#isRoot, folder, async () => {
      if (folder === this.#keyring.options.folder) return true;
      const mentions = this.#mentions(folder);
      if (!mentions) return false;
      const isSign = (name: string): boolean =>
        [".terraform", "terraform.tfstate.d"].includes(name) || STATE_NAME.test(name);
      if (this.#holdsState.has(folder) || namesIn(folder).some(isSign)) return true;
      if (!mentions.backend && !mentions.encryption) return false;
      // A configuration that cannot be read counts, so that its files fail instead of passing to the root above.
      const module = await this.module(folder)
        .module()
        .catch(() => undefined);
      return !module || module.backend !== undefined || module.encryption.length > 0;
    });
  }

  /** Records which files a folder's local backend names. */
  async survey(folder: string): Promise<void> {
    const mentions = this.#mentions(folder);
    if (!mentions) return;
    const owner = this.module(folder);
    if (this.#layouts.has(owner) || this.unknown.has(owner)) return;
    let layout: LocalLayout | undefined = defaultLayout(folder);
    try {
      if (mentions.localBackend) layout = await this.#backends.layout(owner);
    } catch (error) {
      this.unknown.set(owner, error);
    }
    layout ??= defaultLayout(folder);
    this.#layouts.set(owner, layout);
    for (const workspace of localWorkspaces(layout)) {
      for (const path of withCompanions(localState(layout, workspace))) {
        const facts = factsOf(path);
        if (facts?.kind === "file") memo(this.claims, facts.identity, () => []).push({ owner, workspace, path });
      }
    }
  }

  /** The root whose local backend names the file, else the nearest root above it, else the working folder. */
  async ownerOf(identity: string, paths: readonly [string, ...string[]]): Promise<Claim & { claimed: boolean }> {
    const claims = this.claims.get(identity);
    const candidates = claims ?? (await Promise.all(paths.map((path) => this.#nearest(path))));
    const [first] = candidates as [Claim];
    const rival = candidates.find(({ owner }) => owner !== first.owner);
    const otherWorkspace = claims?.find(({ workspace }) => workspace !== first.workspace);
    if (!rival && !otherWorkspace) return { ...first, claimed: claims !== undefined };
    const both = rival
      ? `two root modules claim it, ${first.owner.folder.name} and ${rival.owner.folder.name}`
      : `two workspaces claim it, ${first.workspace} and ${otherWorkspace?.workspace}`;
    throw new TofucryptError("refused", `${both}, so it is not clear whose key it needs`, {
      hint: "give each its own state file, or leave this one out with --exclude",
    });
  }

  /** Why a file that no backend names may not be its nearest root's to encrypt, if there is a reason. */
  doubtAbout(owner: RootModule, path: string): string | undefined {
    const rival = [...this.unknown.keys()].find((root) => root !== owner);
    if (rival) return `it may belong to ${rival.folder.name}, whose local backend cannot be evaluated`;
    const sibling = this.#layouts.get(owner)?.varies && STATE_NAME.test(path) && basename(path) !== "errored.tfstate";
    return sibling
      ? "the local backend's path depends on variables, so it may be the state of other values"
      : undefined;
  }

  /** `.terraform`, or what TF_DATA_DIR makes or once made of it. */
  isDataFolder(path: string): boolean {
    if (basename(path) === ".terraform") return true;
    const { env } = this.#keyring.options;
    if (holdsSavedBackend(path)) return true;
    return Boolean(env.TF_DATA_DIR) && ancestors(path).some((name) => dataFolder({ path: name, name }, env) === path);
  }

  /** A link belongs where its file is, unless no root is there. */
  async #nearest(path: string): Promise<Claim> {
    for (const place of [realPath(path), path]) {
      for (const folder of ancestors(dirname(place))) {
        if (!(await this.isRoot(folder))) continue;
        const owner = this.module(folder);
        const layouts = [this.#layouts.get(owner), defaultLayout(folder)];
        return {
          owner,
          path,
          workspace: layouts.map((layout) => layout && workspaceByPath(layout, place)).find(Boolean),
        };
      }
    }
    return { owner: this.#keyring.working, path, workspace: undefined };
  }

  /** Undefined for a folder without configuration files. */
  #mentions(folder: string): Mentions | undefined {
    return memo(this.#texts, folder, () => {
      const files = namesIn(folder).filter(isConfigFile);
      if (files.length === 0) return undefined;
      const texts = files.map((name) => textOf(join(folder, name)));
      const has = (pattern: RegExp): boolean => texts.some((text) => text === undefined || pattern.test(text));
      const backend = has(/\bbackend\b|\bcloud"?\s*[{:]/);
      return { backend, encryption: has(/\bencryption\b/), localBackend: backend && has(/\blocal"|\blocal\s*\{/) };
    });
  }
}

interface Mentions {
  readonly backend: boolean;
  readonly localBackend: boolean;
  readonly encryption: boolean;
}

function holdsSavedBackend(folder: string): boolean {
  const path = join(folder, "terraform.tfstate");
  const small = existsSync(path) && (factsOf(path)?.size ?? 0) < 2 ** 16;
  const text = (small && textOf(path)) || "";
  return text.includes('"backend"') && isSavedBackend(toUtf8(text));
}

/** Undefined when it cannot be read, and so may say anything. */
function textOf(path: string): string | undefined {
  const facts = factsOf(path);
  if (facts?.kind === "folder") return "";
  try {
    if (facts?.kind === "file" && facts.size <= MAX_CONFIG_BYTES) return decodeText(readFileSync(path));
  } catch {
    // As for a file that is too large.
  }
  return undefined;
}

/** The workspace that a path shows: the default state and its backups, or anything in a workspace's folder. */
export function workspaceByPath(layout: LocalLayout, path: string): string | undefined {
  if ([path, archiveOf(path), ...statesBehind(path)].includes(layout.state)) return "default";
  const [workspace, ...rest] = relative(layout.workspaces, path).split(sep);
  return isInside(layout.workspaces, path) && rest.length > 0 ? workspace : undefined;
}

/** A state with its backups and archive copies, which stand beside the path that OpenTofu was given. */
function withCompanions(state: string): string[] {
  const beside = namesIn(dirname(state))
    .filter((name) => name.endsWith(".backup"))
    .map((name) => join(dirname(state), name));
  const archived = namesIn(archivePrefix(state)).flatMap((name) =>
    isOurs(name) ? [] : [join(archivePrefix(state), name)],
  );
  return [state, ...beside.filter((path) => statesBehind(path).includes(state)), ...archived];
}

/** The folder itself, then each above it. */
export function ancestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...ancestors(dirname(folder))];
}
