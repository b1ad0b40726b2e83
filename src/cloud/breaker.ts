import { TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { Environment } from "../core/plugins.ts";
import type { Route } from "../core/store.ts";

// The breaker decides when a batch gives up on a service. One failure proves little, since it may concern one state
// alone. So after a failure, work on that route runs one piece at a time, and each piece is a trial. A trial that
// succeeds restores the normal pace. When trials keep failing, the rest of the route's work is refused.

/** How many trials in a row must fail. */
const TRIALS = 2;

export interface Setback {
  readonly reason: string;
  /** Another trial would do harm, as by leaving one more lock behind. */
  readonly isCostly?: boolean;
}

class Health {
  running = 0;
  failedTrials = 0;
  /** The latest failure. A success clears it. */
  setback: Setback | undefined;
  /** For a caller: the places where it has failed since its last success. */
  readonly places = new Set<string>();

  recover(): void {
    this.setback = undefined;
    this.failedTrials = 0;
    this.places.clear();
  }
}

/** It gives up on one place, such as a bucket, and on a whole credential only when place after place fails. */
export class Breaker {
  readonly #health = new Map<string, Health>();
  #waiting: (() => void)[] = [];

  /**
   * Runs `work` in its turn, or throws an error with a known outage. `judge` turns the outcome into a setback or
   * "success". It returns undefined if the outcome says nothing about the service.
   */
  async run<T>(
    route: Route,
    work: (isTrial: boolean) => Promise<T>,
    judge: (outcome: PromiseSettledResult<T>) => Setback | "success" | undefined,
  ): Promise<T> {
    const [place, caller] = this.#levels(route);
    for (;;) {
      const lost = [place, caller].find(({ failedTrials }) => failedTrials >= TRIALS)?.setback;
      if (lost) throw gaveUp(lost);
      if (![place, caller].some(({ setback, running }) => setback && running > 0)) break;
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    const [triesPlace, triesCaller] = [Boolean(place.setback), Boolean(caller.setback)];
    for (const level of [place, caller]) level.running++;
    const [outcome] = await Promise.allSettled([work(triesPlace || triesCaller)]);
    for (const level of [place, caller]) level.running--;

    const verdict = judge(outcome);
    if (verdict === "success") for (const level of [place, caller]) level.recover();
    else if (verdict) {
      place.setback = verdict;
      if (triesPlace) place.failedTrials += verdict.isCostly ? TRIALS : 1;
      else if (triesCaller) caller.failedTrials++;
      if (caller.places.add(route.place).size > 1) caller.setback = verdict;
    }
    for (const wake of this.#waiting.splice(0)) wake();
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  }

  /** Whether the latest outcome on this route was a failure. */
  doubts(route: Route): boolean {
    return this.#levels(route).some(({ setback }) => setback);
  }

  /** Allows one more trial wherever it has given up. */
  relent(): void {
    for (const health of this.#health.values()) health.failedTrials = Math.min(health.failedTrials, TRIALS - 1);
  }

  #levels({ caller, place }: Route): [Health, Health] {
    const at = (key: string): Health => memo(this.#health, key, () => new Health());
    return [at(`${caller} ${place}`), at(caller)];
  }
}

function gaveUp({ reason }: Setback): TofucryptError {
  return new TofucryptError("service", reason, {
    hint: "fix that, and run the same command again",
    outage: { reason, isKnown: true },
  });
}

const breakers = new WeakMap<AbortSignal, Breaker>();

/**
 * A signal for one batch. The requests that carry it share a breaker. Those that must be seen through, such as a write
 * or the release of a lock, carry no signal and so are never held back.
 */
export function batchSignal(outer: AbortSignal | undefined): AbortSignal {
  const signal = AbortSignal.any(outer ? [outer] : []);
  breakers.set(signal, new Breaker());
  return signal;
}

export function breakerOf(signal: AbortSignal | undefined): Breaker | undefined {
  return signal && breakers.get(signal);
}

/** `caller` is every setting that decides which server is asked, and with which credentials. */
export function routeTo(place: string, ...caller: readonly unknown[]): Route {
  return { caller: JSON.stringify(caller), place };
}

/** The variables that may choose a service's credentials. */
export function variablesLike(names: RegExp, env: Environment): [string, string | undefined][] {
  return Object.entries(env).filter(([name]) => names.test(name));
}
