import { availableParallelism } from "node:os";
import { traffic } from "../cloud/pace.ts";

const MIN_FILES = 4;
/** This many files at once keep the cores busy. */
export const FOR_CORES = Math.max(MIN_FILES, 2 * availableParallelism());
/** Each file in hand may hold a lock, which a killed run leaves behind. */
const MAX_FILES = Math.max(32, FOR_CORES);
/** Files beyond the cores' share are taken only while all in hand are this small together. */
const SMALL_BYTES = 16 * 2 ** 20;

/**
 * How many files a batch has in hand when the user does not say: the cores' share, and one more for each request that
 * awaits its answer. So files that wait for a key derivation or a program bring in no others.
 */
export class Allowance {
  #files = FOR_CORES;
  #slowdowns = traffic.slowdowns;

  /** Whether these may be in hand together. A file of unknown size may be large. */
  admits(sizes: readonly (number | undefined)[]): boolean {
    const bytes = sizes.reduce<number>((sum, size) => sum + (size ?? Number.POSITIVE_INFINITY), 0);
    return sizes.length <= (bytes <= SMALL_BYTES ? this.#files : Math.min(this.#files, FOR_CORES));
  }

  /** Call it after each file. It grows by one, so that a service's limit is met gently, and throttling halves it. */
  adjust(): void {
    const wanted = traffic.slowdowns > this.#slowdowns ? Math.floor(this.#files / 2) : this.#files + 1;
    this.#slowdowns = traffic.slowdowns;
    this.#files = Math.max(MIN_FILES, Math.min(wanted, FOR_CORES + traffic.underWay, MAX_FILES));
  }
}
