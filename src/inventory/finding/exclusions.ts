import { isAbsolute, relative, sep } from "node:path";
import { globMatcher } from "../../core/glob.ts";
import { isInside, realPath } from "../../core/paths.ts";
import { asInManifest } from "../../deployments/acceptance.ts";
import type { Inventory } from "../inventory.ts";

interface Pattern {
  readonly glob: string;
  readonly isInManifest: boolean;
  matches(label: string): boolean;
  hasMatched: boolean;
}

/** What `--exclude` and the manifest's `exclude` leave out of a run. */
export class Exclusions {
  readonly #inventory: Inventory;
  readonly #folders: readonly string[];
  readonly #patterns: readonly Pattern[];

  /** `folders` are the run's locations. A flag's pattern may start at any of them. */
  constructor(inventory: Inventory, given: readonly string[], folders: readonly string[]) {
    const { site, deployments } = inventory;
    this.#inventory = inventory;
    this.#folders = folders;
    this.#patterns = [
      ...given.map((glob) => patternOf(isAbsolute(glob) ? site.files.label(glob) : glob, false)),
      ...(deployments.manifest?.exclude ?? []).map((glob) => patternOf(glob, true)),
    ];
  }

  /**
   * Whether a remote file is left out. For a state in use, only the manifest's URL patterns count, since `test` may
   * mean a folder.
   */
  hasLabel(label: string, isInUse = false): boolean {
    const patterns = this.#patterns.filter(
      ({ glob, isInManifest }) => !(isInUse && isInManifest) || glob.includes("://"),
    );
    return this.#has([label], [], "", patterns);
  }

  hasFile(path: string): boolean {
    return this.#hasPath(path, "");
  }

  /** `legacy/*` matches all that the folder `legacy` holds, and so its root module too. */
  hasFolder(path: string): boolean {
    return this.#hasPath(path, "") || (path !== this.#inventory.site.folder && this.#hasPath(path, "/"));
  }

  /** The patterns that have matched nothing so far. Those of the manifest count only in a run over all its folder. */
  unmatched(): string[] {
    const top = this.#inventory.deployments.manifest?.folder;
    const isWhole = top !== undefined && this.#folders.some((folder) => isInside(folder, top));
    return this.#patterns.flatMap(({ glob, isInManifest, hasMatched }) =>
      hasMatched || (isInManifest && !isWhole) ? [] : glob,
    );
  }

  get hasLeftOut(): boolean {
    return this.#patterns.some(({ isInManifest, hasMatched }) => hasMatched || !isInManifest);
  }

  #hasPath(path: string, ending: string): boolean {
    if (this.#patterns.length === 0) return false;
    const { files } = this.#inventory.site;
    const below = this.#folders.filter((top) => top !== path && isInside(top, path));
    return this.#has(
      [files.label(path), files.label(realPath(path))],
      below.map((top) => relative(top, path).replaceAll(sep, "/")),
      ending,
    );
  }

  #has(labels: readonly string[], fromLocations: readonly string[], ending = "", patterns = this.#patterns): boolean {
    const { site, deployments } = this.#inventory;
    const { manifest } = deployments;
    const matching = patterns.filter(({ isInManifest, matches }) =>
      (isInManifest && manifest
        ? labels.map((label) => asInManifest(label, manifest, site))
        : [...labels, ...fromLocations]
      ).some((label) => matches(label + ending)),
    );
    for (const pattern of matching) pattern.hasMatched = true;
    return matching.length > 0;
  }
}

/** A pattern without a slash matches a name at any depth, and one without a bucket matches in every bucket. */
function patternOf(glob: string, isInManifest: boolean): Pattern {
  const name = glob.replace(/^\.\/|\/+$/g, "");
  const all = (name && !name.includes("/") ? [name, `**/${name}`] : [name]).map(globMatcher);
  const matches = (label: string): boolean =>
    [label, label.replace(/^(\w+:\/\/[^/]*\/|(\.\.\/)+|\/)/, "")].some((text) => all.some((each) => each(text)));
  return { glob, isInManifest, matches, hasMatched: false };
}
