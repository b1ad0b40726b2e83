import { readFileSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { isVariableFile } from "../../config/assignments.ts";
import { nodeFiles } from "../../config/files.ts";
import { checkRegular, filesIn, isConfigFile, readModule } from "../../config/folder.ts";
import { decodeText } from "../../core/bytes.ts";
import type { NamedPath } from "../../core/given-path.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { memo, once } from "../../core/memo.ts";
import { factsOf, isInside } from "../../core/paths.ts";
import { readWhole } from "../../core/read-file.ts";
import type { TofuCall } from "../../core/stand-in.ts";
import { type Files, Unsupported } from "../../hcl/index.ts";
import type { Base } from "../candidate.ts";
import { mayReadStates, mentionsIn, type RootFolder } from "../root-folder.ts";

// A wrapper makes files for one call and then removes them, or makes others for the next deployment. So they are read
// while the call waits, and kept in memory.

/** Where a call works. */
export interface Place {
  /** The folder that stands for it in reports, and in which its local states lie. */
  readonly path: string;
  /** The folder that it really works in. */
  readonly work: string;
  /** The folders from which the wrapper copied its files there, the weakest first. */
  readonly layers?: readonly string[] | undefined;
  /** For a private download: our folder, and the one that the wrapper uses when it is left to itself. */
  readonly moved?: { readonly to: string; readonly from: string } | undefined;
}

export class Snapshot {
  /** Whether HCL's functions have looked at the disk. */
  hasLooked = false;
  /** Where the call would work if we had not moved it. A relative path starts there. */
  readonly usual: string;
  readonly #base: Base;
  readonly #place: Place;
  readonly #call: TofuCall;
  readonly #since: bigint;

  /** A file that has changed `since` this time was made by the wrapper. */
  constructor(base: Base, place: Place, call: TofuCall, since: bigint) {
    const { moved, work } = place;
    this.#base = base;
    this.#place = place;
    this.#call = call;
    this.#since = since;
    this.usual = moved ? join(moved.from, relative(moved.to, work)) : work;
  }

  /** The root module as it is now. */
  async folder(): Promise<RootFolder> {
    const { path, work, layers, moved } = this.#place;
    const { name } = this.#base.folderAt(path);
    const files = new Map<string, NamedPath>();
    const texts: (string | undefined)[] = [];
    for (const [entry, listed] of await filesIn({ path: work, name })) {
      if (!isConfigFile(entry) && !(isVariableFile(entry) && /^terraform\.tfvars|\.auto\./.test(entry))) continue;
      await checkRegular(listed.path, listed.label);
      const file = await this.file(listed);
      files.set(entry, file);
      if (isConfigFile(entry)) texts.push(await file.read?.().then(decodeText, () => undefined));
    }
    const folder = { path, name, work, layers, assembled: async () => files };
    const mentions = mentionsIn(["", ...texts]);
    const whole = {
      ...folder,
      cwd: moved ? this.usual : this.#call.cwd,
      module: once(() => readModule(folder)),
      mentions: () => mentions,
      functionFiles: this.#files(),
    };
    // A download is removed unless something in it is needed, so its child modules are ruled out now.
    const mayRead = mayReadStates(whole, this.#base.folderAt);
    return mayRead ? whole : { ...whole, mentions: once(() => mentions && { ...mentions, children: [] }) };
  }

  /** A file that a word of the call names, as it is now. One that cannot be read fails when it is needed. */
  async file(given: NamedPath): Promise<NamedPath> {
    const piped = this.#call.piped[given.path];
    if (piped !== undefined) return { path: "", label: "a pipe", read: async () => Buffer.from(piped, "base64") };
    const path = this.#locate(given.path);
    const label = factsOf(path) ? this.#base.site.files.label(path) : given.label;
    const reading = readWhole(path, label, MAX_CONFIG_BYTES);
    const bytes = await reading.catch(() => undefined);
    return { ...(bytes ? this.#origin(path, bytes) : { path, label }), read: () => reading };
  }

  /** The user's own file that it is, or is a copy of. A check of git needs that, and messages name it. */
  #origin(path: string, bytes: Uint8Array): NamedPath {
    const { work, layers, path: home } = this.#place;
    const { files } = this.#base.site;
    const isCopy = layers !== undefined && isInside(work, path);
    const inHome = (folder: string): string => join(folder, relative(work, path));
    const own = isCopy
      ? layers.map(inHome).findLast((file) => factsOf(file)?.size === bytes.length && readFileSync(file).equals(bytes))
      : (factsOf(path)?.changed ?? this.#since) < this.#since && path;
    if (own) return { path: own, label: files.label(own) };
    const shown = isInside(work, path) ? files.label(inHome(home)) : basename(path);
    return { path: isCopy ? "" : path, label: `generated ${shown}`, isGenerated: true };
  }

  #locate(path: string): string {
    const { moved } = this.#place;
    if (!moved) return path;
    const usual = resolve(this.usual, path);
    return isInside(moved.from, usual) ? join(moved.to, relative(moved.from, usual)) : usual;
  }

  /** The files as HCL's functions see them. Each path is read once, and gives the same result afterwards. */
  #files(): Files {
    const disk = nodeFiles(this.#place.work, this.#call.env);
    const remembered = <T>(look: (path: string) => T): ((path: string) => T) => {
      const seen = new Map<string, T>();
      return (path) => {
        this.hasLooked = true;
        return memo(seen, path, () => {
          const [located, { work, moved }] = [this.#locate(path), this.#place];
          // Reporting the file as absent could make a `try()` choose another key.
          if (!factsOf(work) && isInside(moved?.to ?? work, resolve(work, located)))
            throw new Unsupported("the folder that the wrapper made is gone");
          return look(located);
        });
      };
    };
    return {
      folder: nodeFiles(this.usual, this.#call.env).folder,
      home: disk.home,
      kind: remembered(disk.kind),
      read: remembered(disk.read),
      list: remembered(disk.list),
    };
  }
}
