import { join } from "node:path";
import { hasCode } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { isInside } from "../../core/paths.ts";
import { commandLine } from "../../core/printable.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { NotCovered } from "../../inventory/reference.ts";
import { type Sighting, searchHistory } from "../../inventory/unpacking/git/blobs.ts";
import {
  absentSubmodules,
  narrowRemotes,
  REFLOG,
  type Repository,
  repositoryAt,
} from "../../inventory/unpacking/git/repository.ts";
import { isStateName } from "../../stores/local/names.ts";
import { type CopyExaminer, numbered, type Sighted, unpackedAt } from "./copies.ts";
import { inGit } from "./evidence.ts";
import type { AuditOptions } from "./examine.ts";
import { type AuditResult, needsAttention } from "./result.ts";

// The audit of git history: every blob that holds a state or a plan, and every commit of a passphrase that is in use.

export interface GitHistory {
  /** The location of the repository. */
  readonly repository: string;
  /** Removes the exposed blobs from every commit. We never run it. Null where there are none. */
  readonly command: string | null;
}

/** The oldest place in which one of the wanted texts was committed. */
export interface Committed {
  readonly text: string;
  readonly location: string;
}

/** The passphrases to search for, and where each was found. */
interface Wanted {
  readonly texts: readonly string[];
  readonly sighted: Map<string, Sighting>;
}

const SHORT_ID = 12;
const LIST_FILE = "exposed-blobs.txt";

/** The blobs that need attention, in each repository that the locations are in or hold. */
export async function* auditGitHistory(
  inventory: Inventory,
  discovery: Discovery,
  examiner: CopyExaminer,
  texts: readonly string[],
  { signal, gitHistory: isAsked }: AuditOptions,
): AsyncGenerator<AuditResult | GitHistory | Committed> {
  const { site, deployments } = inventory;
  const done = new Set<string>();
  const { checkouts, folders } = discovery;
  const isInScope = (path: string): boolean => isAsked || folders.some((folder) => isInside(folder, path));
  const asked = checkouts.length > 0 ? checkouts : [site.folder];
  for (const folder of new Set(isAsked ? asked : inGit(discovery))) {
    let location = site.files.label(folder);
    const found: Found[] = [];
    const wanted: Wanted = { texts, sighted: new Map() };
    try {
      const repository = await repositoryAt({ folder, env: deployments.inputs.env, signal });
      if (done.has(repository.identity)) continue;
      done.add(repository.identity);
      location = site.files.label(repository.folder);
      examiner.gaps.push(
        ...(await gapsOf(repository, inventory, (path) => isInScope(path) && discovery.isWanted(path))),
      );
      for await (const [{ sighting, names }, result] of examiner.each(
        sightedIn(inventory, discovery, repository, examiner, isInScope, wanted),
      ))
        if (needsAttention(result) || result.secrets) found.push({ sighting, names, result });
    } catch (error) {
      signal?.throwIfAborted();
      if (!hasCode(error, "io")) throw error;
      examiner.gaps.push({ location, reason: `has no git history that could be read in full: ${error.message}` });
    }
    const results = numbered(found.map((each) => placed(each, location)));
    // An envelope that no given key opens may or may not be exposed, so it counts as not covered.
    const isUnopened = ({ error }: AuditResult): boolean => error?.code === "wrong-key" || error?.code === "malformed";
    const unopened = results.filter(isUnopened);
    if (unopened[0]) {
      const more = unopened.length > 1 ? `, like ${unopened.length - 1} more in git history,` : "";
      examiner.gaps.push({
        location: unopened[0].location,
        reason: `is an envelope that${more} no given key opens; try old keys with a --from flag`,
      });
    }
    yield* results.filter((result) => !isUnopened(result));
    for (const [text, sighting] of wanted.sighted) yield { text, location: nameOf(sighting, location) };
    yield { repository: location, command: stripCommand(results) };
  }
}

/** What this clone lacks of its repository. */
async function gapsOf(
  repository: Repository,
  { site: { files } }: Inventory,
  isWanted: (path: string) => boolean,
): Promise<NotCovered[]> {
  const location = files.label(repository.folder);
  const narrow = await narrowRemotes(repository);
  const widen = narrow.map((remote) => `${commandLine("git", "remote", "set-branches", remote, "*")} && `).join("");
  const hint = `run \`${widen}git fetch --all${repository.isShallow ? " --unshallow" : ""}\`, or pass --no-git-history. In GitHub Actions, set fetch-depth: 0`;
  const reason = repository.isShallow
    ? "is a shallow clone, so its older commits were not examined"
    : "is a clone of only some branches, so the others were not examined";
  return [
    ...(repository.isShallow || narrow.length > 0 ? [{ location, reason, hint }] : []),
    ...(await absentSubmodules(repository)).filter(isWanted).map((path) => ({
      location: files.label(path),
      reason: "is a submodule that is not checked out",
      hint: "run `git submodule update --init`, or exclude it",
    })),
  ];
}

interface Found {
  readonly sighting: Sighting;
  readonly names: readonly string[];
  readonly result: AuditResult;
}

async function* sightedIn(
  { site: { files } }: Inventory,
  { isWanted, isInShard }: Discovery,
  repository: Repository,
  { gaps }: CopyExaminer,
  isInScope: (path: string) => boolean,
  { texts, sighted }: Wanted,
): AsyncGenerator<Sighted & { readonly sighting: Sighting }> {
  const wanted = new Map<string, boolean>();
  const isSearched = (name: string): boolean =>
    memo(wanted, name, () => {
      const path = join(repository.folder, name);
      return isInScope(path) && isWanted(path);
    });
  let missing = 0;
  try {
    for await (const found of searchHistory(repository, isSearched, isInShard, texts)) {
      const { sighting } = found;
      if ("text" in found) {
        sighted.set(found.text, sighting);
        continue;
      }
      const path = unpackedAt(join(repository.folder, "_"), [sighting.path]);
      const label = `${files.label(path)}@${sighting.commit.slice(0, SHORT_ID)}`;
      if (!("absent" in found))
        yield {
          ...found,
          age: "commit",
          label: [label, ...found.names].join("!"),
          path: unpackedAt(path, found.names),
        };
      else if (found.absent === "missing") missing++;
      else if (isStateName(path) || /tfplan|\.(zip|tar|t?gz)$/.test(path))
        gaps.push({ location: label, reason: "is kept in Git LFS, whose files were not examined" });
    }
  } finally {
    const reason = `lacks ${missing} of the blobs in its history; use a whole clone, made without --filter`;
    if (missing > 0) gaps.push({ location: files.label(repository.folder), reason });
  }
}

function nameOf({ path, commit }: Sighting, repository: string): string {
  return `${repository === "." ? "" : `${repository}/`}${path}@${commit.slice(0, SHORT_ID)}`;
}

/** Adds the blob's place in the history. Its first commit is known only once the search has ended. */
function placed({ sighting, names, result }: Found, repository: string): AuditResult {
  const { blob, path, commit, time } = sighting;
  const file = nameOf(sighting, repository);
  const date = (new Date(time * 1000).toJSON() as string | null) ?? new Date(0).toJSON();
  return {
    ...result,
    location: [file, ...names].join("!"),
    container: names.length > 0 ? file : null,
    git: { repository, blob, path, commit, date, ...sighting.reachedBy() },
    lastWritten: date,
  };
}

/**
 * The command that removes the exposed blobs. It names blobs, since removing a path would take the state's encrypted
 * versions too. It leaves out a file in which the state is amid other text.
 */
function stripCommand(results: readonly AuditResult[]): string | null {
  const isMixed = ({ findings }: AuditResult): boolean => findings.some(({ code }) => code === "other-text");
  const exposed = results.filter((result) => ["plaintext", "fallback"].includes(result.status) && !isMixed(result));
  const blobs = new Set(exposed.flatMap(({ git }) => (git?.refs.join() === REFLOG ? [] : (git?.blob ?? []))));
  if (blobs.size === 0) return null;
  const list = `../${LIST_FILE}`;
  return `${commandLine("printf", "%s\\n", ...blobs)} > ${list} && git filter-repo --strip-blobs-with-ids ${list}`;
}
