import { setTimeout as sleep } from "node:timers/promises";
import { Throttled, type Unavailable } from "./faults.ts";

const FIRST_GAP_MS = 5;
const WIDEST_GAP_MS = 250;
const NARROWING = 0.9;

/** Of the whole process's paced requests: how many await their answer, and how often a service has slowed them. */
export const traffic = { underWay: 0, slowdowns: 0 };

/**
 * How fast a whole run talks to one service. Throttling doubles the gap between requests and each answer narrows it,
 * so a batch settles near the service's limit. Times are those of `performance.now()`.
 */
export class Pace {
  #gapMs = 0;
  #widenedAt = 0;
  #nextStart = 0;
  #failingSince: number | undefined;
  #answeredAt = 0;
  #isSilent = false;
  /** The signal of the batch that uses the service. Its writes and lock releases do not carry it. */
  batch: AbortSignal | undefined;

  /** Waits until a request may start, but not past `latest`: a call gets its try, such as to release a lock. */
  async turn(latest: number, signal: AbortSignal): Promise<void> {
    const wait = (): number => Math.min(this.#nextStart, latest) - performance.now();
    while (wait() > 0) await sleep(wait(), undefined, { signal });
    this.#nextStart = Math.max(this.#nextStart, performance.now() + this.#gapMs);
  }

  answered(): void {
    this.#failingSince = undefined;
    this.#answeredAt = performance.now();
    this.#isSilent = false;
    this.#gapMs = this.#gapMs < 1 ? 0 : this.#gapMs * NARROWING;
  }

  /** For a request that started at `began`. Those that were on their way together widen the gap only once. */
  failed(fault: Unavailable, began: number): void {
    this.#failingSince ??= began;
    if (!(fault instanceof Throttled) || began < this.#widenedAt) return;
    traffic.slowdowns++;
    this.#widenedAt = performance.now();
    this.#gapMs = Math.min(Math.max(2 * this.#gapMs, FIRST_GAP_MS), WIDEST_GAP_MS);
  }

  /** A call that started at `began` reached its time limit. */
  timedOut(began: number): void {
    this.#isSilent ||= this.#answeredAt <= began;
  }

  /** The user has interrupted the batch, and the service has answered nothing for a whole time limit. */
  get isGivenUp(): boolean {
    return this.#isSilent && this.batch?.aborted === true;
  }

  /** Holds every request back for this long. */
  hold(ms: number): void {
    this.#nextStart = Math.max(this.#nextStart, performance.now() + ms);
  }

  /** Since when no request has got through. */
  get failingSince(): number | undefined {
    return this.#failingSince;
  }
}
