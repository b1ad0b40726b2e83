import { quoted } from "../core/go-quote.ts";
import { type Data, isList, isMapping, MASK, Sensitive, textOf } from "./data.ts";
import { kindOfType, type Type, typeAt } from "./types.ts";

const CONVERSIONS: Readonly<Record<string, string>> = { list: "tolist", set: "toset", map: "tomap" };

/** A value as `tofu output` writes it, which is an expression that gives the value back with its type. */
export function expressionOf(value: Data, type: Type, indent = ""): string {
  if (value instanceof Sensitive) return MASK;
  if (value === null) return nullOf(type);
  if (typeof value === "string") return value.includes("\n") ? heredoc(value, indent) : quoted(value);
  if (!isList(value) && !isMapping(value)) return textOf(value) ?? String(value);
  const inner = `${indent}  `;
  const lines = isList(value)
    ? value.map((item, i) => `${inner}${expressionOf(item, typeAt(type, i), inner)},\n`)
    : Array.from(
        value,
        ([key, item]) =>
          `${inner}${expressionOf(key, "string", inner)} = ${expressionOf(item, typeAt(type, key), inner)}\n`,
      );
  const body = lines.length > 0 ? `\n${lines.join("")}${indent}` : "";
  const literal = isList(value) ? `[${body}]` : `{${body}}`;
  const conversion = conversionTo(type);
  return conversion ? `${conversion}(${literal})` : literal;
}

function conversionTo(type: Type): string | undefined {
  const kind = kindOfType(type) ?? "";
  return Object.hasOwn(CONVERSIONS, kind) ? CONVERSIONS[kind] : undefined;
}

function nullOf(type: Type): string {
  const conversion = conversionTo(type);
  if (conversion) return `${conversion}(null) /* of ${nameOf(typeAt(type, 0))} */`;
  const name = nameOf(type);
  return name === "dynamic" ? "null" : isList(type) ? `null /* ${name} */` : `to${name}(null)`;
}

function nameOf(type: Type): string {
  const kind = kindOfType(type) ?? "dynamic";
  return conversionTo(type) ? `${kind} of ${nameOf(typeAt(type, 0))}` : kind;
}

function heredoc(text: string, indent: string): string {
  const lines = text.split("\n");
  const taken = new Set(lines.map((line) => line.trim()));
  let marker = "EOT";
  while (taken.has(marker)) marker += "_";
  return [`<<${indent && "-"}${marker}`, ...[...lines, marker].map((line) => indent + line)].join("\n");
}
