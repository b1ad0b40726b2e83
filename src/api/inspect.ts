import { type Inspection, inspect as inspectFile } from "../format/inspect.ts";
import { checkedBytes } from "./checks.ts";

/**
 * Describes a state, a plan or an envelope without a key. What an envelope says of itself is not authenticated.
 * Throws a TofucryptError: "malformed" for any other content, and "limit" for a file that is too large or too deep.
 */
export function inspect(file: Uint8Array): Inspection {
  return inspectFile(checkedBytes(file));
}
