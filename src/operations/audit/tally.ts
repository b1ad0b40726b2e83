import { memo } from "../../core/memo.ts";
import { countBy } from "../report.ts";
import { type AuditResult, couldNotJudge, needsAttention, STATUSES, type Status } from "./result.ts";

export interface Totals {
  readonly files: number;
  readonly counts: Readonly<Record<Status, number>>;
  /** How many of the files are archive copies that opened. */
  readonly archiveCopies: number;
  /** The files that a stop names, unless it was accepted. */
  readonly needAttention: number;
  /** Files that could not be judged, as during an outage. They are counted as unreadable too. */
  readonly failed: number;
}

interface DeploymentTally {
  files: number;
  /** The methods that opened them. */
  readonly methods: Set<string | null>;
  lacksVariable: boolean;
}

/** Counts an audit's results, so that none has to be kept. */
export class Tally {
  readonly #totals = { files: 0, archiveCopies: 0, needAttention: 0, failed: 0, counts: countBy(STATUSES) };
  readonly #byDeployment = new Map<string | null, DeploymentTally>();

  get totals(): Totals {
    return this.#totals;
  }

  of(deployment: string | null): DeploymentTally {
    return memo(this.#byDeployment, deployment, () => ({ files: 0, methods: new Set(), lacksVariable: false }));
  }

  add(result: AuditResult): void {
    const [totals, own] = [this.#totals, this.of(result.deployment)];
    totals.files++;
    totals.counts[result.status]++;
    totals.archiveCopies += Number(result.origin !== null);
    totals.needAttention += Number(needsAttention(result));
    totals.failed += Number(couldNotJudge(result));
    own.files++;
    own.methods.add(result.method);
    own.lacksVariable ||= result.error?.code === "missing-variable";
  }
}
