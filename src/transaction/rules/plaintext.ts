import { hasCode, refusal } from "../../core/errors.ts";
import { isUnencrypted, type Target, type TargetName } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import type { Contents } from "../contents.ts";
import type { WriteCall } from "../intent.ts";

/** Refuses to store plaintext against `enforced`, and warns where OpenTofu would not read it. */
export async function checkPlaintext(
  ref: StateRef,
  kind: TargetName,
  current: Contents | undefined,
  call: WriteCall,
): Promise<string[]> {
  const { claim } = ref;
  const name = call.target ?? kind;
  const workspace = current?.decrypted?.workspace ?? claim.workspace;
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
  const target = own ?? (deployment.inputs.passphrase ? undefined : inUse);
  const isLeftOver = pathOf(ref) && (await deployment.backend.type().catch(() => "local")) !== "local";
  const isRead = !target || isLeftOver || target.methods.some(isUnencrypted);
  return isRead ? [] : [`OpenTofu will refuse it until ${kind} has an unencrypted method`];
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
