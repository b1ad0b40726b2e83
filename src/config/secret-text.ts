import { parseNative } from "../hcl/index.ts";
import { expressionEnd } from "../hcl/syntax/native.ts";
import { isCredential } from "./backend.ts";

// Which values in a configuration's text may be secrets.

const SECRET_NAME = /pass(phrase|word|wd)?(_|$)|secret|(^|_)token$|private_key|(en|de)cryption_key$|^conn_str$/i;
/** As in a command. A flag such as --token-file only says where one is. */
const SECRET_FLAG = /"--?[\w-]*(pass(phrase|word)|secret|token)["=]/i;
const ASSIGNMENT = /([A-Za-z_][\w-]*)"?[ \t]*(?:=(?![=>])|:(?=[ \t]))[ \t]*/g;
/** The argument of these calls only says where a value is. */
const LOOKUP = /\b(?:get_env|env|file)\("[^"\n]*"\)/g;
const LITERAL = /"[^"]|<<|\d\s*,\s*\d/;

export function isSecretName(name: string): boolean {
  return name !== "kms_encryption_key" && (SECRET_NAME.test(name) || isCredential(name, "{"));
}

/** Whether an argument with this literal value must not be written down. */
export function holdsSecret(name: string, expression: string): boolean {
  const line = `${name} = ${expression}`;
  return isSecretName(name) || maskSecrets(line) !== line;
}

/**
 * The text without the literals of secret arguments, local values and defaults, and with as many lines. It goes by
 * names and not by the syntax tree, so it also reaches into comments and into the heredocs of Terragrunt.
 */
export function maskSecrets(text: string): string {
  const locals = localsIn(text);
  let [masked, done] = ["", 0];
  for (const { 0: head, 1: name = "", index } of text.matchAll(ASSIGNMENT)) {
    const start = index + head.length;
    if (index < done) continue;
    const line = /[^\r\n]*/y;
    line.lastIndex = start;
    const rest = line.exec(text)?.[0] ?? "";
    if (
      !isSecretName(name) &&
      name !== "default" &&
      !locals.has(name) &&
      !isCredential("", rest) &&
      !SECRET_FLAG.test(rest)
    )
      continue;
    const end = endOf(text, start) ?? start + rest.length;
    const value = text.slice(start, end);
    if (!LITERAL.test(value.replace(LOOKUP, ""))) continue;
    masked += `${text.slice(done, start)}(hidden)${value.replace(/[^\r\n]/g, "")}`;
    done = end;
  }
  return masked + text.slice(done);
}

function endOf(text: string, start: number): number | undefined {
  try {
    return expressionEnd({ name: "", text }, start);
  } catch {
    return undefined;
  }
}

function localsIn(text: string): Set<string> {
  try {
    const { blocks } = parseNative({ name: "", text }).content({ blocks: { locals: 0 }, partial: true });
    return new Set(blocks.flatMap(({ body }) => [...body.attributes().keys()]));
  } catch {
    return new Set();
  }
}
