import type { ReviewOptions } from "../../api/options.ts";
import type { Flags, Invocation } from "../command.ts";
import { repeated, text, VALUE_FLAGS } from "../flags.ts";

export const SCHEMAS_FLAG = {
  schemas: text("Take the providers' schemas from this output of `tofu providers schema -json`"),
} as const satisfies Flags;

export const REVIEW_FLAGS = {
  ...VALUE_FLAGS,
  mask: repeated("Also mask the values that match this regular expression, or whose name does"),
  ...SCHEMAS_FLAG,
} as const satisfies Flags;

export function reviewOptions(flags: Invocation<typeof REVIEW_FLAGS>["flags"]): ReviewOptions {
  const { values, "show-sensitive": showSensitive, mask, schemas } = flags;
  return { values: values || showSensitive, showSensitive, mask, schemas };
}
