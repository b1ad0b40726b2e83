// Clocks for tests of time limits, so that no result depends on the machine's speed. Each lasts for the test `t`.

/** No time limit expires by itself. The result lets `ms` pass at once. */
export function mockClock({ mock }) {
  const now = performance.now.bind(performance);
  let skipped = 0;
  mock.timers.enable({ apis: ["setTimeout"] });
  mock.method(performance, "now", () => now() + skipped);
  // Node's own does not use `setTimeout`, and Google's client relies on it.
  mock.method(AbortSignal, "timeout", (ms) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(new DOMException("timed out", "TimeoutError")), ms);
    return controller.signal;
  });
  return (ms) => {
    skipped += ms;
    mock.timers.tick(ms);
  };
}

/** Retries use up their time limit a hundred times as fast, while each try still has the whole limit for its answer. */
export function hurryRetries({ mock }) {
  const now = performance.now.bind(performance);
  const start = now();
  mock.method(performance, "now", () => start + 100 * (now() - start));
}
