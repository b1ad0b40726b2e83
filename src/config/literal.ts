import { isRecord } from "../core/json.ts";

/** JSON data as an HCL expression with the same value. */
export function hclLiteral(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(hclLiteral).join(", ")}]`;
  if (isRecord(value))
    return `{${Object.entries(value)
      .map(([name, item]) => `${hclLiteral(name)} = ${hclLiteral(item)}`)
      .join(", ")}}`;
  if (typeof value !== "string") return JSON.stringify(value ?? null);
  // As escapes, these signs begin no template. HCL lacks JSON's \b and \f.
  const escaped = (sign: string): string =>
    sign === '"' ? '\\"' : `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `"${value.replace(/["\\\p{Cc}]|[$%](?=[$%]*\{)/gu, escaped)}"`;
}
