// What both entry points export. Every name here is a promise to callers.

export type { Argument, Arguments } from "../core/arguments.ts";
export { type ErrorCode, TofucryptError } from "../core/errors.ts";
export type { KeyProvider, KeyProviderType, Method, MethodType } from "../core/plugins.ts";
export { type KeyOrigin, Secret } from "../core/secret.ts";
export type { KeyName } from "../engine/key-name.ts";
export type { Inspection } from "../format/inspect.ts";
export type { Decrypted, Encryption } from "./encryption.ts";
export { inspect } from "./inspect.ts";
export type { CallOptions, ConfigOptions, DecryptOptions, PassphraseOptions } from "./options.ts";
