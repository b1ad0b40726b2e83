// The syntax of ~/.aws/config and ~/.aws/credentials, as the Go SDK reads it. The JavaScript SDK passes over much that
// Go accepts, and a profile whose keys are passed over signs as someone else.

export type Section = Readonly<Record<string, string | undefined>>;

/** Not `trim`, to which a byte order mark is white space. */
const SPACE_AROUND = /^[ \t\r]+|[ \t\r]+$/g;

/**
 * The sections by their heading, such as "profile dev". Keys are in lower case, and a nested one is named like
 * `kms.endpoint_url`. A line that means nothing is passed over.
 */
export function parseSharedFile(text: string): Map<string, Section> {
  const sections = new Map<string, Record<string, string>>();
  let section: Record<string, string> | undefined;
  /** The last key that was not nested. */
  let key: string | undefined;

  for (const line of text.split("\n")) {
    if (/^[ \t\r]*([#;]|$)/.test(line)) continue;
    const heading = /^\[(.*)\]$/.exec(trimmed(line.replace(/[#;].*/s, "")))?.[1];
    if (heading !== undefined) {
      const name = trimmed(heading).replace(/[ \t]+/, " ");
      section = sections.get(name) ?? {};
      sections.set(name, section);
      key = undefined;
    } else if (section) {
      const isIndented = /^[ \t]/.test(line);
      const isNested = isIndented && key !== undefined && !section[key];
      const setting = settingIn(isNested ? line : line.replace(/[ \t][#;].*/s, ""));
      if (setting) {
        if (!isNested) key = setting.name;
        section[isNested ? `${key}.${setting.name}` : setting.name] = setting.value;
      } else if (isIndented && key !== undefined && !isNested) section[key] += `\n${trimmed(line)}`;
    }
  }
  return sections;
}

function settingIn(line: string): { name: string; value: string } | undefined {
  const at = line.search(/[=:]/);
  if (at < 0) return undefined;
  const value = trimmed(line.slice(at + 1)).replace(/^(["'])(.*)\1$/s, "$2");
  return { name: trimmed(line.slice(0, at)).toLowerCase(), value };
}

function trimmed(text: string): string {
  return text.replace(SPACE_AROUND, "");
}
