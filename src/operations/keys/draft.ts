import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { filesIn, isConfigFile, readModule } from "../../config/folder.ts";
import { fromUtf8, toUtf8 } from "../../core/bytes.ts";
import { about } from "../../core/errors.ts";
import type { NamedPath } from "../../core/given-path.ts";
import { memo, once } from "../../core/memo.ts";
import { realPath } from "../../core/paths.ts";
import { ioError, isMissing } from "../../core/system-error.ts";
import { Deployment } from "../../deployments/deployment.ts";
import type { Site } from "../../deployments/inputs.ts";
import type { RootFolder } from "../../deployments/root-folder.ts";
import type { Source } from "../../hcl/index.ts";
import type { FileEdit } from "../../transaction/config-files.ts";

interface DraftFile {
  readonly before: string | undefined;
  after: string | undefined;
  /** What it holds while the other files are saved. */
  interim?: string | undefined;
}

export interface TextEdit extends Readonly<DraftFile> {
  readonly path: string;
  readonly label: string;
}

/** Edited files that are not saved yet, and the deployments as they would be with them. */
export class Draft {
  /** The variables that the edits declare. The user is not asked for them, since they need no value yet. */
  readonly newVariables = new Set<string>();
  readonly #site: Site;
  readonly #linked: ReadonlySet<string>;
  readonly #files = new Map<string, DraftFile>();
  readonly #generated = new Map<string, Map<string, string>>();
  readonly #unhidden = new Set<string>();
  readonly #revised = new WeakMap<Deployment, Deployment>();
  readonly #folders = new WeakMap<RootFolder, RootFolder>();
  readonly #created = once(() => [...this.#files].filter(([, { before }]) => before === undefined));

  /** Modules reach the `linked` files through links. */
  constructor(site: Site, linked: ReadonlySet<string>) {
    this.#linked = linked;
    this.#site = site;
  }

  /** A file that is missing has an empty text, and one that is left blank is deleted. Files are saved in this order. */
  edit(path: string, change: (source: Source) => string, interim?: (source: Source) => string): void {
    const name = this.#site.files.label(path);
    const file = memo(this.#files, path, (): DraftFile => {
      const before = readText(path, name);
      return { before, after: before };
    });
    const source = { name, text: file.after ?? "" };
    const text = change(source);
    file.interim ??= interim?.(source);
    // Deleting it must leave no link dangling, and must not bring a hidden .tf file to light.
    const mustStay = (): boolean =>
      this.#linked.has(path) || (path.endsWith(".tofu") && existsSync(path.replace(/tofu$/, "tf")));
    file.after = text.trim() === "" && !mustStay() ? undefined : text;
  }

  /** Records a file that Terragrunt would generate for a unit. */
  generate(deployment: Deployment, name: string, text: string): void {
    memo(this.#generated, deployment.id, () => new Map()).set(name, text);
  }

  /** Records that Terragrunt will have the unit's block when it reads that unit's outputs. */
  showBlockOf(deployment: Deployment): void {
    this.#unhidden.add(deployment.id);
  }

  get edits(): TextEdit[] {
    return [...this.#files]
      .filter(([, { before, after }]) => before !== after)
      .map(([path, file]) => ({ path, label: this.#site.files.label(path), ...file }));
  }

  /** In an order in which the same command can finish the work after any one of them. */
  get writes(): FileEdit[] {
    const write = ({ path, label }: TextEdit, before: string | undefined, after: string | undefined): FileEdit => ({
      ...{ path, label },
      before: before === undefined ? undefined : bytesOf(before),
      after: after === undefined ? undefined : bytesOf(after),
    });
    const { edits } = this;
    const twice = edits.filter(({ interim }) => interim !== undefined);
    return [
      ...twice.map((edit) => write(edit, edit.before, edit.interim)),
      ...edits.filter(({ interim }) => interim === undefined).map((edit) => write(edit, edit.before, edit.after)),
      ...twice.map((edit) => write(edit, edit.interim, edit.after)),
    ];
  }

  /** Call it only once every edit is made. */
  readonly revise = (deployment: Deployment): Deployment =>
    memo(this.#revised, deployment, () => {
      const { folder, inputs } = deployment;
      const { declared, ask } = inputs;
      return new Deployment({
        ...deployment,
        folder: memo(this.#folders, folder, () => this.#reviseFolder(deployment)),
        inputs: {
          ...inputs,
          ask: async (name) => (this.newVariables.has(name) ? undefined : ask?.(name)),
          declared: declared && this.#unhidden.has(deployment.id) ? { ...declared, hidesBlock: false } : declared,
        },
      });
    });

  #reviseFolder(deployment: Deployment): RootFolder {
    const { folder } = deployment;
    const holding = (text: string) => async () => bytesOf(text);
    const assembled = once(async () => {
      const files = new Map(await filesOf(folder));
      for (const [name, file] of files) {
        const edited = isConfigFile(name) ? this.#files.get(ownPath(file) ?? "") : undefined;
        if (edited)
          edited.after === undefined ? files.delete(name) : files.set(name, { ...file, read: holding(edited.after) });
      }
      for (const [path, { after = "" }] of this.#created())
        if (dirname(path) === folder.path)
          files.set(basename(path), { path, label: this.#site.files.label(path), read: holding(after) });
      for (const [name, text] of this.#generated.get(deployment.id) ?? [])
        files.set(name, { path: "", label: files.get(name)?.label ?? `generated ${name}`, read: holding(text) });
      return files;
    });
    const mentions = once(() => {
      const known = folder.mentions();
      return known && { ...known, encryption: true };
    });
    return { ...folder, assembled, mentions, module: once(() => readModule({ ...folder, assembled })) };
  }
}

const listings = new WeakMap<RootFolder, Promise<ReadonlyMap<string, NamedPath>>>();

/** A module's configuration and variable files, listed once. */
export function filesOf(folder: RootFolder): Promise<ReadonlyMap<string, NamedPath>> {
  return memo(listings, folder, () => filesIn(folder));
}

/** The user's own file behind one of a module's files, without links. Undefined for one that a wrapper made. */
export function ownPath({ path, isGenerated }: NamedPath): string | undefined {
  return path === "" || isGenerated ? undefined : realPath(path);
}

/** A byte that is not UTF-8, as in an old comment, becomes a lone surrogate, from which `bytesOf` gets it back. */
export function readText(path: string, label: string): string | undefined {
  try {
    const bytes = readFileSync(path);
    if (isUtf8(bytes)) return fromUtf8(bytes);
    return bytes.toString("latin1").replace(SEQUENCE, (sequence) => {
      const part = Buffer.from(sequence, "latin1");
      return isUtf8(part) ? fromUtf8(part) : String.fromCharCode(...Array.from(part, (byte) => 0xdc00 + byte));
    });
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw about(label, ioError("read it", error));
  }
}

const SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

function bytesOf(text: string): Uint8Array {
  const parts = text.split(/(\p{Cs})/u);
  return Buffer.concat(parts.map((part, i) => (i % 2 ? Uint8Array.of(part.charCodeAt(0) - 0xdc00) : toUtf8(part))));
}
