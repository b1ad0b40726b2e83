import { Decoder, type ExtensionCodecType } from "@msgpack/msgpack";
import { fromUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import { unknownFormat } from "../format/plan-file.ts";
import { damagedPlan } from "../format/protobuf.ts";
import { Num } from "../hcl/index.ts";
import { type Budget, type Data, Doubtful, isList, Numeral, numberOf, Unknown } from "./data.ts";
import { parseData } from "./json.ts";
import { kindOfType, type Type, typeAt } from "./types.ts";

// The values in a plan: MessagePack as the cty library writes it.

/** An unknown value, without and with what is known about it. */
const UNKNOWN_EXTENSIONS = [0, 12];
/** In front of each key, so that the decoder's objects keep the order of keys and accept `__proto__`. */
const KEY_PREFIX = "k";
const UNKNOWN = new Unknown();
const [UNKNOWN_LIST, UNKNOWN_MAPPING] = [new Unknown("list"), new Unknown("mapping")];
const DECIMAL = /^-?(0|[1-9]\d*)(\.\d*[1-9])?$/;

const extensionCodec: ExtensionCodecType<undefined> = {
  tryToEncode: () => null,
  decode(_, extension) {
    if (UNKNOWN_EXTENSIONS.includes(extension)) return UNKNOWN;
    throw unknownFormat(`a value has the MessagePack extension ${extension}`);
  },
};

/** The library has no option for depth or total size, and drops a byte order mark, so three of its steps are replaced. */
interface DecoderSteps {
  readonly stack: { readonly length: number };
  pushArrayState(size: number): void;
  pushMapState(size: number): void;
  decodeString(length: number, offset: number): string;
  decodeBinary(length: number, offset: number): Uint8Array;
  stateIsMapKey(): boolean;
}

/** Reads the values of one plan. */
export class ValueReader {
  readonly #budget: Budget;
  readonly #decoder = new Decoder({ extensionCodec, useBigInt64: true });
  readonly #types = new Map<string, Type>();

  constructor(budget: Budget) {
    this.#budget = budget;
    const steps = this.#decoder as unknown as DecoderSteps;
    for (const name of ["pushArrayState", "pushMapState"] as const) {
      const push = steps[name].bind(steps);
      steps[name] = (size) => {
        budget.spend(size, steps.stack.length + 1);
        push(size);
      };
    }
    steps.decodeString = (length, offset) =>
      (steps.stateIsMapKey() ? KEY_PREFIX : "") + fromUtf8(steps.decodeBinary(length, offset));
  }

  /** The result's type is the one that is stored with the value, if there is one. */
  read(bytes: Uint8Array, type: Type): { value: Data; type: Type } {
    try {
      const raw = this.#decoder.decode(bytes);
      return { value: this.#convert(raw, type), type: isTyped(raw) ? this.#type(raw[0]) : type };
    } catch (error) {
      // The decoder's own message may quote the bytes.
      throw error instanceof TofucryptError ? error : damagedValue();
    }
  }

  #type(json: Uint8Array): Type {
    return memo(this.#types, fromUtf8(json), () => parseData(json, this.#budget));
  }

  #convert(raw: unknown, type: Type): Data {
    if (raw === null || typeof raw === "boolean") return raw;
    if (raw === UNKNOWN && !isList(type)) return UNKNOWN;
    if (raw === UNKNOWN) return ["map", "object"].includes(kindOfType(type) ?? "") ? UNKNOWN_MAPPING : UNKNOWN_LIST;
    if (typeof raw === "string") return stringOrNumber(raw, kindOfType(type));
    if (typeof raw === "bigint") return numberOf(String(raw));
    if (typeof raw === "number") {
      if (!Number.isFinite(raw)) throw unknownFormat("a number in it is not finite, so JSON cannot hold it");
      return Number.isSafeInteger(raw) ? raw + 0 : new Numeral(Num.ofFloat(raw).toString());
    }
    if (isTyped(raw)) return this.#convert(raw[1], this.#type(raw[0]));
    if (Array.isArray(raw)) return raw.map((item, i) => this.#convert(item, typeAt(type, i)));
    if (raw instanceof Uint8Array) throw damagedValue();
    const entries = new Map<string, Data>();
    for (const [prefixed, item] of Object.entries(raw as object)) {
      if (!prefixed.startsWith(KEY_PREFIX)) throw damagedValue();
      const key = prefixed.slice(KEY_PREFIX.length);
      entries.set(key, this.#convert(item, typeAt(type, key)));
    }
    return entries;
  }
}

/** A value of no fixed type is stored after its type. Nothing else is binary. */
function isTyped(raw: unknown): raw is [Uint8Array, unknown] {
  return Array.isArray(raw) && raw.length === 2 && raw[0] instanceof Uint8Array;
}

/** A number that neither a 64-bit integer nor a float holds exactly is stored as a string of its digits. */
function stringOrNumber(text: string, kind: string | undefined): Data {
  if (kind === "string" || !DECIMAL.test(text) || hasBinaryForm(text)) return text;
  return kind === "number" ? numberOf(text) : new Doubtful(text);
}

function hasBinaryForm(digits: string): boolean {
  if (!digits.includes(".")) return digits.length <= 20 && BigInt(digits) === BigInt.asIntN(64, BigInt(digits));
  const float = Number(digits);
  // `toFixed` gives a float's exact digits.
  return Math.abs(float) < 1e21 && float.toFixed(100).replace(/0+$/, "") === digits;
}

function damagedValue(): TofucryptError {
  return damagedPlan("a value in it is not valid MessagePack");
}
