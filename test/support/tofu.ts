import { tool } from "../../scripts/tools.mjs";
import { run, start } from "./run.ts";

export const RELEASES = ["1.11.5", "1.9.1"];

const settings = (options) => ({ ...options, env: { TF_INPUT: "0", TF_CLI_ARGS: "-no-color", ...options.env } });

/** Real OpenTofu. `release` is 1.11.5 unless given. */
export const tofu = (args, options) => run(tool(`tofu-${options.release ?? RELEASES[0]}`), args, settings(options));
export const startTofu = (args, options) =>
  start(tool(`tofu-${options.release ?? RELEASES[0]}`), args, settings(options));

/** One resource whose value comes from a variable, so that a plan can have something to change. */
export const resources = (secret) => `
variable "generation" { default = "1" }
resource "terraform_data" "db" { input = { password = "${secret}", generation = var.generation } }
output "password" {
  value     = terraform_data.db.input.password
  sensitive = true
}
output "generation" { value = terraform_data.db.output.generation }
`;

/** What tofu says of an archive copy once it has decrypted it, and only then. */
export const DECRYPTED_COPY = /invalid state metadata, linage field mismatch/;
