import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import type { Member } from "./member.ts";

// Asking several members, any of which may fail or hang.

/** A member gets this long before the next one is asked too. The members of a large group share `ALL_STARTED_MS`. */
const HEAD_START_MS = 5000;
const ALL_STARTED_MS = 20_000;

export type Answer<T> = { readonly member: Member } & (
  | { readonly value: T; readonly error?: undefined }
  | { readonly value?: undefined; readonly error: TofucryptError }
);

export interface Asking<T> extends Call {
  /** After this long, a member that has not answered counts as unreachable. */
  readonly limitMs: number | undefined;
  ask(member: Member, call: Call): Promise<T>;
}

/** Asks all members at once, and gives every answer in their order. */
export function askAll<T>(members: readonly Member[], asking: Asking<T>): Promise<Answer<T>[]> {
  return withAnswers(asking, (answerOf) => Promise.all(members.map(answerOf)));
}

/** Asks the members in order until one gives a value, and gives the answers so far. */
export function askInTurn<T>(members: readonly Member[], asking: Asking<T>): Promise<Answer<T>[]> {
  return withAnswers(asking, async (answerOf, after) => {
    const answers: Answer<T>[] = [];
    const pending = new Set<Promise<unknown>>();
    for (let next = 0; !answers.some(({ error }) => !error) && answers.length < members.length; ) {
      const member = members[next++];
      if (member) {
        const asked: Promise<unknown> = answerOf(member).then((answer) => [
          answers.push(answer),
          pending.delete(asked),
        ]);
        pending.add(asked);
      }
      await Promise.race([
        ...pending,
        ...(member ? [after(Math.min(HEAD_START_MS, ALL_STARTED_MS / members.length))] : []),
      ]);
    }
    return members.flatMap((member) => answers.filter((answer) => answer.member === member));
  });
}

/** Whatever is still under way when `work` ends is stopped. */
async function withAnswers<T, R>(
  { ask, limitMs, signal: outer }: Asking<T>,
  work: (answerOf: (member: Member) => Promise<Answer<T>>, after: (ms: number) => Promise<void>) => Promise<R>,
): Promise<R> {
  const done = new AbortController();
  const signal = outer ? AbortSignal.any([outer, done.signal]) : done.signal;
  setMaxListeners(0, signal);
  const after = (ms: number): Promise<void> => delay(ms, undefined, { signal }).catch(() => {});
  const silence = limitMs === undefined ? [] : [after(limitMs).then(() => Promise.reject(noAnswer(limitMs)))];
  for (const each of silence) each.catch(() => {});
  const answerOf = (member: Member): Promise<Answer<T>> =>
    Promise.race([ask(member, { signal }), ...silence]).then(
      (value) => ({ member, value }),
      (error) => (error instanceof TofucryptError || signal.aborted ? { member, error } : Promise.reject(error)),
    );
  try {
    const result = await work(answerOf, after);
    outer?.throwIfAborted();
    return result;
  } finally {
    done.abort();
  }
}

function noAnswer(limitMs: number): TofucryptError {
  return new TofucryptError("service", `no answer in ${limitMs / 1000} s`, {
    hint: "check the network and the service",
  });
}
