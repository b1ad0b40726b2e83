import { alreadyEncrypted } from "../engine/engine.ts";
import { type Recognised, recognise } from "../format/recognise.ts";
import { shownWorkspace } from "../inventory/finding/locate.ts";
import type { Inventory } from "../inventory/inventory.ts";
import type { Output } from "./output-file.ts";

/** What `encrypt` gives out for these bytes, with the working folder's keys. The paths are absolute. */
export async function encryption(
  inventory: Inventory,
  bytes: Uint8Array,
  {
    label,
    ...paths
  }: { readonly label: string; readonly input: string | undefined; readonly output: string | undefined },
): Promise<Output & Pick<Recognised, "savedAs">> {
  const content = recognise(bytes);
  if (content.kind === "envelope") throw alreadyEncrypted();
  const deployment = await inventory.deployments.working();
  const [source, destined] = await Promise.all(
    [paths.input, paths.output].map((path) =>
      path && !deployment.inputs.passphrase ? shownWorkspace(deployment, path) : undefined,
    ),
  );
  // Any workspace's state may have been pulled to the default one's path, but not to another's.
  const selected = source === "default" ? deployment.inputs.env.TF_WORKSPACE : undefined;
  const workspace = deployment.inputs.workspace ?? destined ?? (selected || source);
  return { kind: "envelope", content, label, keys: { deployment, workspace, alone: true }, savedAs: content.savedAs };
}
