import { type Data, isList, isMapping, partAt, type Step } from "./data.ts";

/**
 * A type as OpenTofu writes it in JSON: "string", ["list", T], ["object", {…}] and so on. "dynamic" stands for a value
 * that is stored with its own type. Null or undefined means that the type is not known.
 */
export type Type = Data | undefined;

const COLLECTIONS = ["list", "set", "map"];

export function kindOfType(type: Type): string | undefined {
  const kind = isList(type) ? type[0] : type;
  return typeof kind === "string" ? kind : undefined;
}

export function typeAt(type: Type, step: Step): Type {
  if (!isList(type)) return undefined;
  return COLLECTIONS.includes(type[0] as string) ? type[1] : partAt(type[1], step);
}

/** The value and type that a state stores for an attribute of no fixed type, if `stored` is such a pair. */
export function typedPair(stored: Data, type: Type): { value: Data; type: Type } | undefined {
  if (!isMapping(stored) || stored.size !== 2) return undefined;
  const [value, own] = [stored.get("value"), stored.get("type")];
  if (value === undefined || own === undefined) return undefined;
  // An object may have these two attributes too, but its keys are written in the order of the alphabet.
  const looksLikeOne =
    stored.keys().next().value === "value"
      ? ["string", "number", "bool", "dynamic"].includes(own as string) || isCompound(own)
      : isCompound(own);
  return (type ? type === "dynamic" : looksLikeOne) ? { value, type: own } : undefined;
}

function isCompound(type: Data): boolean {
  return isList(type) && type.length === 2 && [...COLLECTIONS, "tuple", "object"].includes(type[0] as string);
}
