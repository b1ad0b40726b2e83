import { plainArgument } from "../../config/decode.ts";
import type { Scope } from "../../config/scope.ts";
import { type FindingCode, isFindingCode } from "../../core/findings.ts";
import { type Attribute, type Block, errorAt } from "../../hcl/index.ts";

// The manifest's lasting exceptions: what every run leaves out, and the findings that it accepts.

export interface AcceptRule {
  readonly code: FindingCode;
  /** Globs. Each list that is given must match. */
  readonly locations: readonly string[] | undefined;
  readonly deployments: readonly string[] | undefined;
  readonly reason: string;
}

export async function readAccept({ labels: [code = ""], body, at }: Block, scope: Scope): Promise<AcceptRule> {
  if (!isFindingCode(code)) throw errorAt(at, "no finding has this code", "docs/findings.md lists the codes");
  const { attributes } = body.content({ attributes: ["locations", "deployments", "reason"] });
  const given = attributes.get("reason");
  const reason = given && plainArgument(given, (await scope.evaluate(given.expression)).value, { type: "string" });
  if (typeof reason !== "string" || reason.trim() === "")
    throw errorAt(at, "an accept block needs a reason", 'add reason = "...". Reports show it');
  return {
    code,
    reason,
    locations: await readGlobs(attributes.get("locations"), scope),
    deployments: await readGlobs(attributes.get("deployments"), scope),
  };
}

export async function readGlobs(attribute: Attribute | undefined, scope: Scope): Promise<string[] | undefined> {
  if (!attribute) return undefined;
  const { value } = await scope.evaluate(attribute.expression);
  const globs = plainArgument(attribute, value, { type: "strings" }) as string[];
  if (globs.every(Boolean)) return globs;
  throw errorAt(attribute.at, `${attribute.name} has an empty pattern`, "remove it, or check what should fill it");
}
