import { ANY, compareStrings, type Type as HclType, type Value } from "../../hcl/index.ts";
import { type Data, isList, numberOf, partAt, partsOf } from "../data.ts";
import type { Type } from "../types.ts";

// Between the values and types of HCL, and those of a state or plan.

export function dataOf(value: Value): Data {
  if (value.kind === "null") return null;
  if (value.kind === "number") return numberOf(value.value.toString());
  if ("items" in value) return value.items.map(dataOf);
  return "entries" in value ? new Map(Array.from(value.entries, ([key, item]) => [key, dataOf(item)])) : value.value;
}

export function writtenType(type: HclType): Data {
  if ("element" in type) return [type.kind, writtenType(type.element)];
  if (type.kind === "tuple") return ["tuple", type.elements.map(writtenType)];
  if (type.kind !== "object") return type.kind === "any" ? "dynamic" : type.kind;
  const attributes = new Map(Array.from(type.attributes, ([name, inner]) => [name, writtenType(inner)]));
  return ["object", attributes, ...(type.optional?.size ? [[...type.optional].sort(compareStrings)] : [])];
}

export function hclType(type: Type): HclType {
  if (type === "string" || type === "number" || type === "bool") return { kind: type };
  const kind = isList(type) ? type[0] : undefined;
  const parts = Array.from(kind ? partsOf(partAt(type, 1) ?? null) : []);
  if (kind === "list" || kind === "set" || kind === "map") return { kind, element: hclType(partAt(type, 1)) };
  if (kind === "tuple") return { kind, elements: parts.map(([, inner]) => hclType(inner)) };
  if (kind !== "object") return ANY;
  return { kind, attributes: new Map(parts.map(([name, inner]) => [String(name), hclType(inner)])) };
}
