/**
 * How a wait on a named pipe or a device ends, which may otherwise last for ever. Such a file can stand for any path,
 * at any depth, so the command sets these once for its process. The library leaves them as they are.
 */
export const pipeWait: {
  /** Ends every asynchronous wait. */
  signal: AbortSignal | undefined;
  /** Runs a wait that blocks the thread, during which no signal handler can run. */
  blocking<T>(wait: () => T): T;
} = { signal: undefined, blocking: (wait) => wait() };
