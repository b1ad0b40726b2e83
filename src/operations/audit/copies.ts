import { createHash } from "node:crypto";
import { dirname, join } from "node:path";
import { errorReport } from "../../core/error-report.ts";
import { TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { isPublished } from "../../core/published.ts";
import type { Copy } from "../../format/copies.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { claimsAt } from "../../inventory/owning/local-files.ts";
import type { Ownership } from "../../inventory/owning/ownership.ts";
import { isVacant } from "../../inventory/owning/rivals.ts";
import { inBatches } from "../../inventory/parallel.ts";
import type { Claim, NotCovered } from "../../inventory/reference.ts";
import { type Container, contentsOf } from "../../inventory/unpacking/containers.ts";
import type { Unpacked } from "../../inventory/unpacking/unpack.ts";
import { reportOn } from "../report.ts";
import { type AuditContext, type AuditOptions, statusOf } from "./examine.ts";
import { hasPolicy } from "./policy.ts";
import { type AuditResult, blank, couldNotJudge, type Remark, whyUnread } from "./result.ts";

/** A copy or a gap in an archive or a commit. `path` is where it would be if it were unpacked or checked out. */
export type Sighted = Unpacked & {
  readonly label: string;
  readonly path?: string;
  readonly claim?: Claim | undefined;
  /** Such a copy is expected to be old. It is decrypted only on request, or to try an old key or a policy. */
  readonly age?: "backup" | "commit" | undefined;
  /** The user named it with `--exposed`. */
  readonly isExposed?: boolean;
};

const FORMS: Readonly<Record<Copy["form"], Remark[]>> = {
  file: [],
  embedded: [{ code: "other-text", message: "it is inside other text, such as a log" }],
  dump: [{ code: "show-json", message: "it is the output of `show -json`, which cannot be encrypted" }],
};

const IF_HARMLESS = "if it holds no state or plan, add its path to exclude in tofucrypt.hcl, or pass --exclude";

/** Examines the states and plans inside archives, logs, backups and commits. What it cannot judge goes into `gaps`. */
export class CopyExaminer {
  readonly gaps: NotCovered[] = [];
  readonly #inventory: Inventory;
  readonly #ownership: Ownership;
  /** Even an unclaimed copy needs a deployment in its claim. Its keys are not used. */
  readonly #anyDeployment: Claim["deployment"] | undefined;
  readonly #options: AuditOptions;
  readonly #context: AuditContext;
  readonly #byLineage = new Map<string, Claim>();
  readonly #byPath = new Map<string, Promise<Claim[]>>();

  constructor(
    inventory: Inventory,
    { ownership, deployments, refs }: Discovery,
    context: AuditContext,
    options: AuditOptions,
  ) {
    this.#anyDeployment = deployments[0] ?? refs[0]?.claim.deployment;
    this.#context = context;
    this.#ownership = ownership;
    this.#inventory = inventory;
    this.#options = options;
  }

  /** Remembers whose lineage this is. A copy with the same lineage then gets that deployment's keys, wherever it lies. */
  noteState(claim: Claim, { lineage }: AuditResult): void {
    if (lineage && claim.live && !this.#byLineage.has(lineage)) this.#byLineage.set(lineage, claim);
  }

  /** A caller that may drop the results passes its own list of `gaps`. */
  async inContainer(
    container: Container,
    kind?: "backup" | "exposed",
    gaps: NotCovered[] = this.gaps,
  ): Promise<AuditResult[]> {
    const { label, claim } = container;
    const path = "path" in container ? container.path : undefined;
    const call = this.#options;
    async function* sighted(): AsyncGenerator<Sighted> {
      for await (const found of contentsOf(container, call))
        yield {
          ...found,
          label: [label, ...found.names].join("!"),
          claim,
          ...(kind === "exposed" ? { isExposed: true } : { age: kind }),
          ...(path && { path: unpackedAt(path, found.names) }),
        };
    }
    const results: AuditResult[] = [];
    try {
      for await (const [, result] of this.each(sighted(), gaps)) results.push({ ...result, container: label });
    } catch (error) {
      call.signal?.throwIfAborted();
      gaps.push({ location: label, reason: `was not examined: ${errorReport(error, label).message}` });
    }
    return numbered(results);
  }

  /** Examines several at once, since each envelope may need a derivation or a call to a service. */
  async *each<Item extends Sighted>(
    items: AsyncIterable<Item>,
    gaps: NotCovered[] = this.gaps,
  ): AsyncGenerator<[Item, AuditResult]> {
    const sizeOf = (item: Item): number => ("copy" in item ? item.copy.bytes.length : 0);
    for await (const [item, result] of inBatches(items, sizeOf, this.#options, (item) => this.#examine(item))) {
      if (result && "status" in result) yield [item, result];
      else if (result) gaps.push(result);
    }
  }

  /** Undefined for a copy that the run's flags leave out. */
  async #examine(item: Sighted): Promise<AuditResult | NotCovered | undefined> {
    const { label: location } = item;
    if ("gap" in item) return { location, reason: item.gap, hint: IF_HARMLESS };
    const { copy, time } = item;
    // A script may write a state with nothing in it, as a stub.
    if (copy.form === "embedded" && isVacant(copy.bytes)) return undefined;
    if (copy.file && isPublished(copy.file)) return undefined;
    const all = await this.#claimsOn(item, copy);
    const { deployments } = this.#inventory;
    const { workspace } = deployments.inputs;
    const claims = all.filter(
      (claim) =>
        deployments.isSelected(claim.deployment) && (!workspace || (claim.workspace ?? workspace) === workspace),
    );
    if (all.length > 0 && claims.length === 0) return undefined;

    const isOld = item.age !== undefined && copy.file?.kind === "envelope";
    const options = this.#options;
    const isAsked =
      !isOld || options[item.age === "commit" ? "gitHistory" : "history"] || hasPolicy(options, this.#inventory.site);
    const result = await this.#judge(location, copy, claims, { isAsked, isExposed: item.isExposed === true });
    const unopened = blank(
      reportOn({ label: location, error: undefined, deployment: claims[0]?.deployment }),
      "encrypted",
      copy.file,
    );
    if (!result && (!isAsked || options.noKeys)) return unopened;
    // A backup may be for a recovery key, or outlive its own.
    if (item.age === "backup" && (!result || result.error?.code === "wrong-key")) return unopened;
    if (!result) return { location, reason: "is encrypted, and it is not known which deployment's key it needs" };
    if (result.error && ["config", "missing-variable"].includes(result.error.code))
      return { location, reason: `is encrypted, and no key could be tried: ${result.error.message}` };
    if (isOld && result.error && couldNotJudge(result))
      return {
        location,
        reason: `is encrypted, and a key could not be tried: ${whyUnread(result.error)}`,
        hint: result.error.hint ?? undefined,
      };
    return { ...result, lastWritten: time?.toJSON() ?? null, findings: [...FORMS[copy.form], ...result.findings] };
  }

  /** Undefined for an envelope of no deployment that no old key opens. */
  async #judge(
    label: string,
    copy: Copy,
    claims: readonly Claim[],
    how: AuditContext,
  ): Promise<AuditResult | undefined> {
    if (copy.file?.kind !== "envelope") {
      const [claim] = claims;
      const report = reportOn({ label, error: undefined, deployment: claim?.deployment }, undefined, claim?.workspace);
      const secrets = this.#context.secrets && { secrets: await this.#context.secrets.namesIn(copy) };
      const sha256 = createHash("sha256").update(copy.bytes).digest("hex");
      return { ...blank({ ...report, kind: copy.kind }, "plaintext", copy.file), sha256, ...secrets };
    }
    // Its place in an archive or a commit proves no workspace, so each is tried.
    const under = ({ deployment, basis }: Pick<Claim, "deployment" | "basis">): Promise<AuditResult> =>
      statusOf(
        { label, group: label, claim: { deployment, basis, workspace: undefined }, read: async () => copy.bytes },
        this.#options,
        { ...this.#context, ...how },
      );
    const failures: AuditResult[] = [];
    for (const claim of claims) {
      const result = await under(claim);
      if (!result.error) return result;
      failures.push(result);
    }
    if (failures.length > 0) return failures.find(({ error }) => error?.code === "service") ?? failures[0];
    // An old key may open a copy of no deployment, such as a deleted module's state.
    if (!this.#anyDeployment || this.#context.oldKeys?.isEmpty) return undefined;
    const stray = await under({ deployment: this.#anyDeployment, basis: "unclaimed" });
    return stray.status === "encrypted" ? undefined : stray;
  }

  async #claimsOn({ path, claim }: Sighted, { file }: Copy): Promise<Claim[]> {
    const byPlace = (place: string): Promise<Claim[]> =>
      claimsAt(this.#inventory, this.#ownership, place).catch((error) =>
        error instanceof TofucryptError ? [] : Promise.reject(error),
      );
    const placed = path === undefined ? [] : await memo(this.#byPath, path, () => byPlace(path));
    const all = [this.#byLineage.get(file?.lineage ?? ""), claim, ...placed].filter((each) => each !== undefined);
    return all.filter(({ deployment }, i) => all.findIndex((other) => other.deployment === deployment) === i);
  }
}

/** Where a member would be if its archives were unpacked. The path never leads out of the archive's folder. */
export function unpackedAt(archive: string, names: readonly string[]): string {
  const steps = (name: string): string[] =>
    name
      .split(/[/\\\0]/)
      .filter((step) => step !== "..")
      .slice(0, 64);
  return names.reduce((path, name) => join(dirname(path), ".", ...steps(name), steps(name).at(-1) ? "" : "_"), archive);
}

/** Adds `#2` and so on to repeated locations. One log may hold several states, and one archive a name twice. */
export function numbered(results: readonly AuditResult[]): AuditResult[] {
  const seen = new Map<string, number>();
  return results.map((result) => {
    const count = (seen.get(result.location) ?? 0) + 1;
    seen.set(result.location, count);
    return count === 1 ? result : { ...result, location: `${result.location}#${count}` };
  });
}
