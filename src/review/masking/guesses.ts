import { type Data, isMapping, MASK, type Step } from "../data.ts";

// Secrets that nothing marks, and that their surroundings give away. OpenTofu prints these, but a pull request's comment
// has more readers than a job's log.

/** How a secret's name ends. `secret_id`, `token_ttl` and Helm's `existingSecret` name none. */
const NAME =
  "(?:pass(?:word|wd|phrase)|(?<!existing[_-]?)secret|token|credentials?|(?<![a-z])pass|[_-]pwd|" +
  "(?:api|secret|private|access|encryption|signing|master)[_-]?key)";
const SECRET_NAME = new RegExp(`${NAME}$`, "i");
/** A switch, a placeholder, or the address of a secret that is kept elsewhere. */
const NO_SECRET = /^(true|false|null|\*+|%s|\$[A-Z_]+|(\$[{(]|\{\{|arn:|projects\/|@Microsoft\.KeyVault).*|<.*>|)$/s;

const QUOTE = String.raw`(?:\\?"|')`;
/** In JSON, YAML or a script: `NAME = SECRET`, or `name: NAME` and then `value: SECRET`. The value is one of the groups. */
const ASSIGNMENT = new RegExp(
  String.raw`${NAME}(?:${QUOTE}?[,\s]{1,80}${QUOTE}?value)?` +
    String.raw`(?:(?:${QUOTE}[ \t]{0,80}[:=]|[ \t]{0,80}=|: )[ \t]{0,80}(?:\\"(.*?)\\"|"([^"\\]*(?:\\.[^"\\]*)*)"|'([^']*)')` +
    String.raw`|(?:[ \t]{0,80}=|: )[ \t]{0,80}(?:[|>][-+]?\r?\n((?:[ \t].*\r?\n?)+)|([^\s"={[][^\r\n"]*)))`,
  "dgi",
);
const URL_PASSWORD = /:\/\/[^\s/:@"']{0,256}:(?!\d+\/)([^\s"']{1,512})@/dg;
/** Secrets that their issuers made recognisable: a webhook's path, a signed URL's signature, a token, a private key. */
const ISSUED = new RegExp(
  [
    String.raw`(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+)/([\w@/-]{16,})`,
    String.raw`[?&](?:sig|X-(?:Amz|Goog)-Signature)=([\w%+/=-]{16,})`,
    String.raw`\b((?:gh[opsur]_|github_pat_|gl(?:pat|rt)-|xox[abpr]-|[rs]k_live_|hvs\.|tskey-|AGE-SECRET-KEY-)[\w-]{16,})`,
    String.raw`-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s{0,4}([\w+/=][\w+/=\s\\]{16,}|\\n[\w+/=\s\\]{16,})`,
  ].join("|"),
  "dg",
);

export function isSecretName(name: Step | Data | undefined): boolean {
  return typeof name === "string" && SECRET_NAME.test(name);
}

/** Whether a part of `whole` is named like a secret, by its key or, in a pair, by the `name` beside it. */
export function isNamedSecret(whole: Data, key: Step, part: Data, isUsersKey: boolean): boolean {
  if (typeof part !== "string" || !isMapping(whole) || NO_SECRET.test(part)) return false;
  if (key !== "value" && key !== "Value") return isUsersKey && isSecretName(key);
  return ["name", "Name", "key", "Key"].some((label) => isSecretName(whole.get(label)));
}

/** Where a text has a value beside a name like a token's, or a secret of a known form. The spans are in order. */
function spansIn(text: string): (readonly [number, number])[] {
  const matches = [ASSIGNMENT, URL_PASSWORD, ISSUED].flatMap((pattern) => [...text.matchAll(pattern)]);
  return matches
    .map(({ indices }) => indices?.findLast(Boolean) as [number, number])
    .filter((span) => !NO_SECRET.test(text.slice(...span).trimEnd()))
    .sort(([a], [b]) => a - b);
}

export function secretsIn(text: string): string[] {
  return spansIn(text).map((span) => text.slice(...span));
}

/** The text with a mask in place of each such secret, so that the rest of a script or a URL can still be reviewed. */
export function redacted(text: string): string {
  let [shown, done] = ["", 0];
  for (const [start, end] of spansIn(text)) {
    if (start >= done) shown += text.slice(done, start) + MASK;
    done = Math.max(done, end);
  }
  return shown + text.slice(done);
}
