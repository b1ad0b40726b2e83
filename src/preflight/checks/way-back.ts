import type { Concern } from "../../core/findings.ts";

// What still keeps Terraform from a state once it is plaintext.

/** As it stands in a state's JSON. In a value that quotes a state, its backslashes would be escaped. */
const PROVIDER = Buffer.from('provider[\\"registry.opentofu.org/');

/** OpenTofu has put its own registry into the address of each provider. */
export function providerConcerns(state: Uint8Array): Concern[] {
  const bytes = Buffer.from(state.buffer, state.byteOffset, state.length);
  const names = new Set<string>();
  for (let at = bytes.indexOf(PROVIDER); at >= 0; at = bytes.indexOf(PROVIDER, at + 1)) {
    const start = at + PROVIDER.length;
    const [, name] = /^([\w-]+\/[\w-]+)\\"\]/.exec(bytes.toString("latin1", start, start + 200)) ?? [];
    if (name) names.add(name);
  }
  return Array.from(names, (name) => ({
    code: "left-as-is",
    message: `it names the provider registry.opentofu.org/${name}, which Terraform may not find`,
    hint: `if it goes back to Terraform, run this once it is plaintext: terraform state replace-provider registry.opentofu.org/${name} registry.terraform.io/${name}`,
  }));
}
