import { stat } from "node:fs/promises";
import { TofucryptError } from "../../core/errors.ts";
import { asNote, type Concern, type FindingCode, Findings, type Subject } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import { acceptanceOf, leftToTerraform } from "../../deployments/acceptance.ts";
import { recipeOf } from "../../deployments/key-recipe.ts";
import { unsafeChains } from "../../engine/check.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { type Decrypted, hasWrongDigest } from "../../inventory/read.ts";
import { type NotCovered, pathOf, type StateRef, subjectOf } from "../../inventory/reference.ts";
import { type WorkTrees, workTrees } from "../../inventory/unpacking/git/work-tree.ts";
import { perRecipe } from "../../preflight/checks/checks.ts";
import { keyInGit, telltalesOf } from "../../preflight/checks/key-in-git.ts";
import { DIGEST_MISMATCH } from "../../preflight/checks/store.ts";
import { invalidValues, unrunnable } from "../../preflight/checks/tofu.ts";
import type { KeptKey } from "../../preflight/key.ts";
import type { AuditOptions, Examined } from "./examine.ts";
import type { ReaderAudit } from "./readers.ts";
import { type AuditResult, couldNotJudge, needsAttention, REMARKS, type Remark } from "./result.ts";
import { SCRUB_BY_URL, WHOSE } from "./strays.ts";

const PROBLEMS = {
  plaintext: "it is not encrypted",
  fallback: "it opens only with an old key",
  unreadable: "it is damaged, or no key opens it",
  "mid-rewrite": "a rewrite of it was interrupted",
} as const;

/** Turns what an audit sees of each file into the run's findings. It uses the preflight's own checks. */
export class Verdicts {
  readonly findings: Findings;
  /** The passphrases in use that no file in the work tree has, each with its states. Git history is searched for them. */
  readonly passphrases: Map<string, Subject[]> = new Map();
  readonly #telltales = perRecipe(telltalesOf);
  readonly #readers: ReaderAudit;
  readonly #git: WorkTrees;
  readonly #options: AuditOptions;
  readonly #ofKey: (key: KeptKey) => Promise<Concern[]>;
  readonly #chains = new WeakMap<Engine, Promise<Concern[]>>();
  /** A remark has no hint of its own, so this keeps the hint for its finding. */
  readonly #hints = new WeakMap<Remark, string | undefined>();
  readonly #minKeyVersion: string | undefined;
  #hasComparedVersion = false;

  constructor({ site, deployments }: Inventory, discovery: Discovery, readers: ReaderAudit, options: AuditOptions) {
    const accepts = acceptanceOf({ site, deployments }, options);
    const onTerraform = new Map(
      discovery.refs.map(({ claim: { deployment } }) => [deployment.name, leftToTerraform(deployment)]),
    );
    this.findings = new Findings(
      (concern, subject) =>
        accepts(concern, subject) ??
        (concern.code === "plaintext" ? onTerraform.get(subject?.deployment ?? "") : undefined),
    );
    this.#readers = readers;
    this.#minKeyVersion = site.minKeyVersion;
    this.#options = options;
    const git = workTrees({ env: deployments.inputs.env, signal: options.signal });
    this.#git = git;
    // A key that its own tofu cannot use exposes nothing, so that is a note here.
    this.#ofKey = perRecipe(async (key) => [
      ...(await keyInGit(key, git)),
      ...[...(await invalidValues(key)), ...(await unrunnable(key, git, options))].map(asNote),
    ]);
  }

  /** How far a plaintext file on this machine has spread. Outside a checkout, or without git, nothing is tracked. */
  async exposureOf(path: string): Promise<Remark[]> {
    const remarks: Remark[] = [];
    if (process.platform !== "win32" && ((await stat(path)).mode & 0o044) !== 0)
      remarks.push({ code: "readable-by-others", message: "others can read it" });
    const isTracked = this.#git(path)?.tracks(path);
    if (await isTracked?.catch(() => false)) remarks.push({ code: "tracked-by-git", message: "git tracks it" });
    return remarks;
  }

  /** Stops come back as remarks on the file. Notes go straight to the run's findings. */
  async remarksOn({ ref, stored, file, opened }: Examined): Promise<Remark[]> {
    const path = file.kind === "envelope" ? undefined : pathOf(ref);
    const remarks: Remark[] = path ? await this.exposureOf(path) : [];
    const concerns = await this.#readers.about(ref, file, opened?.plaintext ?? file);
    if (ref.claim.basis === "unclaimed") return remarks;
    if (opened) concerns.unshift(...(await this.#aboutKey(ref, opened)));
    this.#hasComparedVersion ||= [opened, ...(opened?.group?.keys ?? [])].some((key) => key?.isOutdated !== undefined);
    try {
      if (await hasWrongDigest(ref, stored, this.#options)) concerns.push(DIGEST_MISMATCH);
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
      remarks.push({
        code: "digest-unchecked",
        message: `its lock table's digest could not be read: ${error.message}`,
      });
    }
    for (const concern of concerns) {
      const remark = { code: concern.code as Remark["code"], message: concern.message };
      this.#hints.set(remark, concern.hint);
      if (this.findings.judge(concern).level === "note") this.findings.add(concern, subjectOf(ref));
      else remarks.push(remark);
    }
    return remarks;
  }

  /** Adds a file's stops and notes to the run's, and gives its result with what was accepted. */
  record(result: AuditResult): AuditResult {
    const { status, location, deployment } = result;
    if (result.unclaimed) return this.#recordUnclaimed(result);
    const stops: Concern[] = Object.hasOwn(PROBLEMS, status)
      ? [{ code: status as keyof typeof PROBLEMS, message: PROBLEMS[status as keyof typeof PROBLEMS] }]
      : [];
    for (const remark of result.findings) {
      const { code, message } = remark;
      if (REMARKS[code] === "fails") stops.push({ code: code as FindingCode, message, hint: this.#hints.get(remark) });
      // Only these services number their key versions, so --min-key-version does not apply to the others.
      const hasOrder = ["openbao", "azure_vault", "gcp_kms"].includes(result.key?.type ?? "");
      if (REMARKS[code] === "unchecked" || (code === "key-version-unknown" && hasOrder))
        this.findings.add(
          { code: "not-covered", message: `it was not fully checked: ${message}` },
          { location, deployment },
        );
    }
    // An outage is a failure of the run, which nobody can accept.
    if (couldNotJudge(result)) return result;
    const reasons = stops.map((stop) => this.findings.add(stop, { location, deployment }).accepted);
    return reasons.length > 0 && !reasons.includes(null)
      ? { ...result, accepted: [...new Set(reasons)].join("; ") }
      : result;
  }

  /** Whatever is wrong with an unclaimed state has one code, so that one acceptance covers another team's states. */
  #recordUnclaimed(result: AuditResult): AuditResult {
    const { status, location, version } = result;
    const isExposed = needsAttention(result);
    if (!isExposed && (version !== null || status === "empty")) return result;
    const concern = {
      code: "unclaimed",
      message: `no module here names it${isExposed ? `, and ${PROBLEMS[status as keyof typeof PROBLEMS]}` : ""}`,
      hint: isExposed ? `${WHOSE}. ${SCRUB_BY_URL}` : WHOSE,
    } as const;
    const { accepted } = this.findings.add(isExposed ? concern : asNote(concern), { location });
    return isExposed ? { ...result, accepted } : result;
  }

  /** Records a passphrase that was once committed. Every clone still has it, although no file does now. */
  recordCommitted(text: string, location: string): void {
    const message = `its passphrase stands in git history, in ${location}`;
    const hint =
      "choose a new one, and run `tofucrypt migrate` and `tofucrypt scrub` with the old one in a --from flag";
    for (const subject of this.passphrases.get(text) ?? [])
      this.findings.add({ code: "key-in-git", message, hint }, subject);
  }

  /** A policy that applied to no file has proved nothing. */
  unappliedPolicies(): NotCovered[] {
    if (this.#minKeyVersion === undefined || this.#hasComparedVersion) return [];
    return [{ location: "--min-key-version", reason: "applies to no file, since no key here has numbered versions" }];
  }

  async #aboutKey(ref: StateRef, { engine, workspace, usedFallback, plaintext }: Decrypted): Promise<Concern[]> {
    const target = this.#options.target ?? plaintext.kind;
    if (!engine) return [];
    const keys = await engine();
    const recipe = usedFallback ? undefined : await recipeOf(keys, target);
    const key = recipe && { deployment: ref.claim.deployment, workspace, target, engine, recipe };
    const concerns = key ? await this.#ofKey(key) : [];
    if (key && ref.version === undefined && !concerns.some(({ code }) => code === "key-in-git"))
      for (const text of await this.#telltales(key)) memo(this.passphrases, text, () => []).push(subjectOf(ref));
    return [...concerns, ...(await memo(this.#chains, keys, () => unsafeChains(keys)))];
  }
}
