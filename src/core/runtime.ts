import { SERVICE_TIMEOUT_MS } from "./limits.ts";
import { memo } from "./memo.ts";
import type { Environment, PluginContext, Plugins } from "./plugins.ts";
import type { Primitives } from "./primitives/contract.ts";
import type { Secret } from "./secret.ts";

export interface RuntimeOptions {
  readonly plugins: Plugins;
  readonly primitives: Primitives;
  readonly env: Environment;
  readonly maxIterations?: number | undefined;
  readonly minKeyVersion?: string | undefined;
  readonly recoveryKey?: Secret | undefined;
  readonly standbyRecoveryKey?: PluginContext["standbyRecoveryKey"];
  readonly timeoutMs?: number | undefined;
}

/** What lasts for one run, however many root modules it visits: the plug-ins, and the clients that they share. */
export class Runtime {
  readonly plugins: Plugins;
  readonly env: Environment;
  readonly #options: RuntimeOptions;
  readonly #shared = new Map<string, unknown>();
  readonly #sharedByAll: Map<string, unknown>;
  readonly #closers: (() => unknown)[] = [];

  constructor(options: RuntimeOptions, sharedByAll: Map<string, unknown> = new Map()) {
    this.#sharedByAll = sharedByAll;
    this.plugins = options.plugins;
    this.env = options.env;
    this.#options = options;
  }

  context(folder: string): PluginContext {
    const { env, primitives, maxIterations, minKeyVersion, timeoutMs = SERVICE_TIMEOUT_MS } = this.#options;
    const { recoveryKey, standbyRecoveryKey } = this.#options;
    const shared = <T>(name: string, make: () => T, close?: (value: T) => unknown): T => {
      if (!this.#shared.has(name)) {
        const value = make();
        this.#shared.set(name, value);
        if (close) this.#closers.push(() => close(value));
      }
      return this.#shared.get(name) as T;
    };
    const sharedByAll = <T>(name: string, make: () => T): T => memo(this.#sharedByAll, name, make) as T;
    const keys = { recoveryKey, standbyRecoveryKey };
    return { folder, env, primitives, maxIterations, minKeyVersion, ...keys, timeoutMs, shared, sharedByAll };
  }

  /** The same for another environment. No client or sign-in passes from one environment to another. */
  withEnv(env: Environment): Runtime {
    if (env === this.env) return this;
    const make = (): Runtime => new Runtime({ ...this.#options, env }, this.#sharedByAll);
    return this.context("").shared(`runtime ${JSON.stringify(env)}`, make, (runtime) => runtime.close());
  }

  /** Closes every client and forgets every derived key. */
  async close(): Promise<void> {
    this.#shared.clear();
    await Promise.allSettled(this.#closers.splice(0).map(async (close) => close()));
  }
}
