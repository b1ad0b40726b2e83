import { usageError } from "../../core/errors.ts";

/** Whether any of the user's regular expressions occurs in a text. They have the syntax of OpenTofu's `regex`. */
export async function matcherOf(patterns: readonly string[]): Promise<((text: string) => boolean) | undefined> {
  if (patterns.length === 0) return undefined;
  const { RE2JS } = await import("re2js");
  const compiled = patterns.map((pattern, i) => {
    try {
      return RE2JS.compile(pattern);
    } catch {
      // The library's message quotes the pattern, which may be the secret itself.
      throw usageError(
        `mask pattern ${i + 1} is not a valid regular expression`,
        "use the syntax of OpenTofu's regex function, such as (?i)licen[cs]e_key",
      );
    }
  });
  return (text) => compiled.some((pattern) => pattern.matcher(text).find());
}
