import { hasCode, refusal } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { isUnencrypted, type Target, type TargetName } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import type { TargetCall } from "../../engine/engine.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import type { Found } from "../contents.ts";

/** Whether OpenTofu would read the plaintext that a write leaves. Against `enforced` it throws, whatever is accepted. */
export async function plaintextConcerns(
  ref: StateRef,
  kind: TargetName,
  found: Found | undefined,
  call: TargetCall,
): Promise<Concern[]> {
  const { claim } = ref;
  const name = call.target ?? kind;
  const workspace = found?.opened?.workspace ?? claim.workspace;
  const { deployment } = claim;
  // --config and a passphrase flag replace the root module's keys, but not its rule.
  const own = await targetOf(deployment.own(), workspace, kind);
  const inUse = await (await deployment.keys(workspace)).settings.target(name);
  if (own?.enforced || inUse?.enforced) {
    throw refusal(
      `encryption is enforced for ${own?.enforced ? kind : name}, so it is not stored as plaintext`,
      "decrypt it to standard output, or to another file",
    );
  }
  const isLeftOver = pathOf(ref) && (await deployment.backend.type().catch(() => "local")) !== "local";
  const isRead = !own || isLeftOver || own.methods.some(isUnencrypted);
  if (isRead) return [];
  const message = `OpenTofu refuses it as plaintext, since ${kind} has no unencrypted method`;
  const hint = "add an unencrypted method as a fallback, or decrypt it to another file";
  // Nobody is locked out of a copy or a plan, which can be encrypted again.
  return [{ code: "tofu-would-fail", message, hint, level: claim.live ? undefined : "note" }];
}

async function targetOf(
  deployment: Deployment,
  workspace: string | undefined,
  name: TargetName,
): Promise<Target | undefined> {
  try {
    return await (await deployment.keys(workspace)).settings.target(name);
  } catch (error) {
    if (hasCode(error, "config", "missing-variable", "io", "limit")) return undefined;
    throw error;
  }
}
