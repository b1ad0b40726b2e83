import { compareStrings } from "../hcl/index.ts";
import type { Step } from "./data.ts";

/** Of a resource instance, or of another object that has checks, such as `output.name`, whose type is `output`. */
export interface Address {
  readonly text: string;
  /** The modules that lead to it, from the outermost. */
  readonly modules: readonly Named[];
  readonly mode: "managed" | "data" | "ephemeral";
  readonly type: string;
  readonly name: string;
  readonly key: Step | undefined;
}

interface Named {
  /** The address up to and including this part. */
  readonly text: string;
  readonly name: string;
  readonly key: Step | undefined;
}

/** Each address of a module repeats those around it. */
const MAX_PARTS = 200;
const PART = /([^.[\]]+)(?:\[(?:(\d+)|"([^"\\]*(?:\\.[^"\\]*)*)")\])?(?:\.(?!$)|$)/sy;
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t", '"': '"', "\\": "\\" };
const MODES = ["ephemeral", "data", "managed"];

/** Undefined when it is no address. */
export function parseAddress(text: string): Address | undefined {
  const parts: Named[] = [];
  for (PART.lastIndex = 0; PART.lastIndex < text.length; ) {
    const [whole, name = "", index, key] = PART.exec(text) ?? [];
    if (whole === undefined || parts.length === MAX_PARTS) return undefined;
    const end = PART.lastIndex - Number(whole.endsWith("."));
    parts.push({ text: text.slice(0, end), name, key: index ? Number(index) : key && unescaped(key) });
  }
  const modules: Named[] = [];
  while (parts.length > 2 && parts[0]?.name === "module") modules.push(parts.splice(0, 2)[1] as Named);
  const [last, type, mode = { name: "managed" }, more] = parts.reverse();
  if (!last || !type || more || !MODES.includes(mode.name)) return undefined;
  return { text, modules, mode: mode.name as Address["mode"], type: type.name, name: last.name, key: last.key };
}

/** An instance's key as OpenTofu writes it after a name. */
export function keySuffix(key: Step | undefined): string {
  if (typeof key !== "string") return key === undefined ? "" : `[${key}]`;
  const escaped = (found: string): string => {
    if (found.endsWith("{")) return found[0] + found;
    const code = (found.codePointAt(0) as number).toString(16);
    const letter = Object.keys(ESCAPES).find((name) => ESCAPES[name] === found);
    return `\\${letter ?? (code.length > 4 ? `U${code.padStart(8, "0")}` : `u${code.padStart(4, "0")}`)}`;
  };
  return `["${key.replace(/["\\]|[$%]\{|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, escaped)}"]`;
}

function unescaped(key: string): string {
  return key.replace(
    /\\(?:u(\p{AHex}{4})|U(00(?:0\p{AHex}|10)\p{AHex}{4})|(.))|([$%])\4\{/gsu,
    (_, u, wide, letter, sign) => {
      if (sign) return `${sign}{`;
      return letter ? (ESCAPES[letter] ?? letter) : String.fromCodePoint(Number.parseInt(u ?? wide, 16));
    },
  );
}

export function moduleOf({ modules }: Address): string | undefined {
  return modules.at(-1)?.text;
}

/** OpenTofu's order: shallow modules first, data sources before resources, and indexes by their value. */
export function compareAddresses(a: Address, b: Address): number {
  let order = a.modules.length - b.modules.length;
  for (let i = 0; order === 0 && i < a.modules.length; i++)
    order = compareNamed(a.modules[i] as Named, b.modules[i] as Named);
  return order || MODES.indexOf(a.mode) - MODES.indexOf(b.mode) || compareStrings(a.type, b.type) || compareNamed(a, b);
}

function compareNamed(a: Named, b: Named): number {
  const rank = ({ key }: Named): number => ["undefined", "number", "string"].indexOf(typeof key);
  const byKey = typeof a.key === "number" ? a.key - Number(b.key) : compareStrings(a.key ?? "", String(b.key ?? ""));
  return compareStrings(a.name, b.name) || rank(a) - rank(b) || byKey;
}

/** `registry.opentofu.org/hashicorp/aws`, from the address of a provider's configuration. */
export function providerName(configuration: string): string {
  // Terraform 0.12 wrote `provider.aws`.
  const [, name, legacy] = /provider(?:\["([^"]*)"\]|\.([\w-]+))/.exec(configuration) ?? [];
  return name ?? (legacy ? `registry.terraform.io/hashicorp/${legacy}` : configuration);
}
