import { errorReport } from "../../core/error-report.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Findings } from "../../core/findings.ts";
import type { Call } from "../../core/plugins.ts";
import { findingsFor } from "../../deployments/acceptance.ts";
import { isByRecovery } from "../../engine/engine.ts";
import { isEmpty, recognise } from "../../format/recognise.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { originConcerns } from "../../inventory/origin.ts";
import { inParallel } from "../../inventory/parallel.ts";
import { decrypt, storedBytes } from "../../inventory/read.ts";
import type { JobCall } from "../batch.ts";
import { type Coverage, countBy, coverageReport, type FileReport, reportOn } from "../report.ts";
import { type Copy, checkIdentity, match, noteIndexGaps, notListed, wasPlaintext } from "./copies.ts";
import type { StoredBackup } from "./index-file.ts";

const OUTCOMES = ["verified", "failed"] as const;

export interface VerifyResult extends FileReport {
  readonly type: "file";
  readonly outcome: (typeof OUTCOMES)[number];
}

export interface VerifySummary extends Coverage {
  readonly type: "summary";
  /** The absolute path of the backup that was verified. */
  readonly folder: string;
  readonly files: number;
  readonly counts: Readonly<Record<VerifyResult["outcome"], number>>;
}

/** Opens every copy, and compares the index with the backup's folder and with the checkout's states. It changes nothing. */
export async function* verify(
  inventory: Inventory,
  discovery: Discovery,
  backup: StoredBackup,
  call: JobCall,
): AsyncGenerator<VerifyResult | VerifySummary> {
  const { copies, unlisted, missing } = match(inventory, discovery, backup);
  const findings = findingsFor(inventory, call);
  const nobodys = (label: string): FileReport => reportOn({ label, error: undefined });
  const checks: { report: FileReport; run(): Promise<unknown> }[] = [
    ...discovery.failures.map((failure) => ({ report: reportOn(failure), run: () => Promise.reject(failure.error) })),
    ...missing.map((label) => ({ report: nobodys(label), run: () => Promise.reject(notListed()) })),
    ...copies.map((copy) => {
      const { deployment, workspace } = copy.entry;
      return {
        report: { ...nobodys(copy.label), deployment, workspace },
        run: () => open(inventory, copy, findings, call),
      };
    }),
  ];
  for (const ref of unlisted) {
    const bytes = await ref.read(call).catch(() => undefined);
    if (!bytes || !isEmpty(bytes)) checks.push({ report: reportOn(ref), run: () => Promise.reject(notListed()) });
  }

  const counts = countBy(OUTCOMES);
  const items = checks.map((check, i) => ({ ...check, group: String(i) }));
  const judged = inParallel(items, call, ({ report, run }) =>
    run().then(
      (): VerifyResult => ({ type: "file", ...report, kind: "state", outcome: "verified" }),
      (error): VerifyResult => ({
        type: "file",
        ...report,
        outcome: "failed",
        error: errorReport(error, report.location),
      }),
    ),
  );
  for await (const result of judged) {
    counts[result.outcome]++;
    yield result;
  }
  call.signal?.throwIfAborted();
  noteIndexGaps(findings, backup);
  const coverage = coverageReport({ failures: discovery.failures, notCovered: [] }, findings);
  yield { type: "summary", folder: backup.folder.path, files: checks.length, counts, ...coverage };
}

async function open({ deployments }: Inventory, copy: Copy, findings: Findings, { signal }: Call): Promise<void> {
  const file = recognise(await storedBytes(copy, { signal }));
  const deployment = copy.deployment ?? (await deployments.working());
  const claim = { deployment, workspace: copy.entry.workspace ?? undefined };
  const opened = await decrypt(claim, file, { signal, copies: "states" });
  checkIdentity(copy, opened.plaintext);
  for (const concern of originConcerns(wasPlaintext(copy, opened.plaintext) ? { was: "plaintext" } : undefined))
    findings.add(concern, { location: copy.label, deployment: copy.entry.deployment });

  // A drill with the recovery key must not pass on the strength of the keys that it is meant to replace.
  if (deployment.runtime.context("").recoveryKey && !isByRecovery(opened)) {
    throw new TofucryptError("wrong-key", "a configured key opens it, but the recovery key does not", {
      hint: "check the recovery key, and make the backup with --recipient",
    });
  }
}
