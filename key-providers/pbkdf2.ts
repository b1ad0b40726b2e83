import { encodeBase64 } from "../src/core/base64.ts";
import { toUtf8 } from "../src/core/bytes.ts";
import { configError, TofucryptError } from "../src/core/errors.ts";
import { encodeJson } from "../src/core/json.ts";
import { checkIterations, MAX_KEY_BYTES, MAX_STORED_ITERATIONS } from "../src/core/limits.ts";
import { memo } from "../src/core/memo.ts";
import { damagedMetadata, readMetadata } from "../src/core/metadata.ts";
import type { Demand, KeyProviderType, PluginContext } from "../src/core/plugins.ts";
import type { Pbkdf2Parameters } from "../src/core/primitives/contract.ts";
import { Secret } from "../src/core/secret.ts";

const MIN_PASSWORD_BYTES = 16;
const MIN_ITERATIONS = 200_000;
/** What OpenSSL can count to. */
const MAX_ITERATIONS = 2 ** 31 - 1;
const DERIVATIONS_KEPT = 20_000;
const MAX_SALT_BYTES = 65_536;
const BLOCK_BYTES = { sha256: 32, sha512: 64 } as const;

const ARGUMENTS = {
  passphrase: { type: "string" },
  key_length: { type: "integer", tuning: true },
  iterations: { type: "integer", tuning: true },
  hash_function: { type: "string", tuning: true },
  salt_length: { type: "integer", tuning: true },
} as const;

/** Stretches a passphrase, or another provider's key, under a fresh salt for every file. */
export const pbkdf2: KeyProviderType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,
  keys: {
    name: "chain",
    refuse: (length) => (length < MIN_PASSWORD_BYTES ? `chain needs ${MIN_PASSWORD_BYTES} bytes or more` : undefined),
  },

  create(values, context) {
    const { key_length: keyLength = 32, salt_length: saltLength = 32 } = values;
    const { iterations = 600_000, hash_function: hash = "sha512" } = values;
    const passphrase = toUtf8(values.passphrase ?? "");
    checkPassphrase(passphrase, context.hasKeys);
    if (iterations < MIN_ITERATIONS) {
      throw configError("too few iterations", `OpenTofu needs ${MIN_ITERATIONS} or more, and defaults to 600000`);
    }
    checkRange("iterations", iterations, MAX_ITERATIONS);
    checkRange("key_length", keyLength, MAX_KEY_BYTES);
    checkRange("salt_length", saltLength, MAX_SALT_BYTES);
    if (!isHash(hash)) throw configError("unknown hash_function", 'use "sha512" or "sha256"');
    const configuredCost = costOf({ iterations, hash, keyLength });

    function demandOf(stored: Pbkdf2Parameters): Demand {
      checkSizes(stored);
      const cost = costOf(stored);
      const limit = context.maxIterations ?? MAX_STORED_ITERATIONS;
      return { keyLength: stored.keyLength, extraIterations: cost > configuredCost ? cost : 0, limit };
    }

    return {
      keyLength,

      async createKey({ upstream }) {
        const salt = context.primitives.randomBytes(saltLength);
        return {
          key: await derive(context, upstream?.reveal() ?? passphrase, { salt, iterations, hash, keyLength }),
          meta: encodeJson({ salt: encodeBase64(salt), iterations, hash_function: hash, key_length: keyLength }),
        };
      },

      async recoverKey(meta, { upstream }) {
        const stored = storedParameters(meta);
        if (!stored) return undefined;
        const { extraIterations, limit } = demandOf(stored);
        checkIterations(extraIterations, limit);
        return derive(context, upstream?.reveal() ?? passphrase, stored);
      },

      demand(meta) {
        const stored = storedParameters(meta);
        return stored && demandOf(stored);
      },

      weakness(meta) {
        const stored = storedParameters(meta);
        if (!stored) return undefined;
        const shortfalls = [
          stored.iterations < iterations && `${stored.iterations} iterations instead of ${iterations}`,
          stored.keyLength < keyLength && `a ${stored.keyLength}-byte key instead of ${keyLength}`,
          stored.salt.length < saltLength && `a ${stored.salt.length}-byte salt instead of ${saltLength}`,
          stored.hash === "sha256" && hash === "sha512" && "sha256 instead of sha512",
        ];
        return shortfalls.filter(Boolean).join(", ") || undefined;
      },
    };
  },
};

/** The same inputs are stretched once per run: for copies of one file, and for checking what was just written. */
function derive(context: PluginContext, password: Uint8Array, parameters: Pbkdf2Parameters): Promise<Secret> {
  const { salt, iterations, hash, keyLength } = parameters;
  const derived = context.shared("pbkdf2", () => new Map<string, Promise<Secret>>());
  const inputs = [encodeBase64(password), encodeBase64(salt), iterations, hash, keyLength].join();
  // A library's caller may keep one run going for ever.
  if (derived.size > DERIVATIONS_KEPT) derived.delete(derived.keys().next().value as string);
  return memo(derived, inputs, async () => new Secret(await context.primitives.pbkdf2(password, parameters)));
}

/** As in OpenTofu, metadata with an empty or zero field counts as absent. */
function storedParameters(meta: Uint8Array | undefined): Pbkdf2Parameters | undefined {
  const shape = { salt: "bytes", iterations: "integer", hash_function: "string", key_length: "integer" } as const;
  const { salt, iterations, hash_function: hash, key_length: keyLength } = readMetadata(meta, shape);
  if (!salt?.length || !iterations || !hash || !keyLength) return undefined;
  if (iterations < 0 || keyLength < 0) throw damagedMetadata("a negative number of iterations or key length");
  if (!isHash(hash)) throw damagedMetadata("an unknown hash function");
  return { salt, iterations, hash, keyLength };
}

/** PBKDF2 runs all its iterations again for each block of the key. */
function costOf({ iterations, hash, keyLength }: Omit<Pbkdf2Parameters, "salt">): number {
  return iterations * Math.ceil(keyLength / BLOCK_BYTES[hash]);
}

/** These limits cannot be raised. */
function checkSizes({ iterations, keyLength, salt }: Pbkdf2Parameters): void {
  if (iterations <= MAX_ITERATIONS && keyLength <= MAX_KEY_BYTES && salt.length <= MAX_SALT_BYTES) return;
  const limits = `a ${MAX_KEY_BYTES}-byte key, a ${MAX_SALT_BYTES}-byte salt and ${MAX_ITERATIONS} iterations`;
  throw new TofucryptError("limit", `the file asks for more than the limit of ${limits}`, {
    hint: "its metadata was probably altered; restore the file from a backup",
  });
}

function checkPassphrase(passphrase: Uint8Array, chained: boolean): void {
  if (chained && passphrase.length > 0)
    throw configError("passphrase and chain exclude each other", "remove one of them");
  if (chained) return;
  if (passphrase.length === 0) {
    throw configError(
      "the passphrase is missing or empty",
      "if it comes from a variable, check that the variable has a value. Otherwise set passphrase or chain, in the block or in TF_ENCRYPTION",
    );
  }
  if (passphrase.length < MIN_PASSWORD_BYTES) {
    throw configError("passphrase too short", `OpenTofu needs ${MIN_PASSWORD_BYTES} bytes or more`);
  }
}

function checkRange(name: string, value: number, most: number): void {
  if (value < 1 || value > most) throw configError(`${name} is out of range`, `use a number from 1 to ${most}`);
}

function isHash(name: string): name is Pbkdf2Parameters["hash"] {
  return name === "sha256" || name === "sha512";
}
