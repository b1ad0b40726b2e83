import { configError } from "../core/errors.ts";
import { type Body, errorAt, parseJson, parseNative, type Source } from "../hcl/index.ts";

/** Node has already replaced bytes that are not UTF-8 in the environment and the arguments. OpenTofu keeps them. */
export function checkUndamaged(origin: string, text: string): string {
  if (!text.includes("\ufffd")) return text;
  throw configError(
    `${origin} is not valid UTF-8, so its key would not be OpenTofu's`,
    "use tofu to move the state to a passphrase that is valid UTF-8",
  );
}

/**
 * A bare carriage return does not end a comment. So OpenTofu takes a file with such line ends that begins with a comment
 * for an empty one, and says nothing, even if that drops its encryption block.
 */
export function checkLineEnds(source: Source): void {
  const offset = source.text.search(/\r[ \t]*[A-Za-z_][\w-]*[ \t]*[={"]/);
  const line = source.text.slice(source.text.lastIndexOf("\n", offset) + 1, offset);
  if (offset < 0 || !/#|\/\//.test(line)) return;
  throw errorAt(
    { source, offset },
    "a carriage return without a line feed does not end a comment, so all that follows is ignored",
    "save the file so that its lines end in LF or CRLF",
  );
}

/** JSON if the name says so. Where the name says nothing, as for TF_ENCRYPTION, an opening brace does. */
export function parseSource(source: Source): Body {
  const native = /\.(tf|tofu|tfvars)$/.test(source.name);
  const json = source.name.endsWith(".json") || (!native && /^\s*\{/.test(source.text));
  return json ? parseJson(source) : parseNative(source);
}

/** Whether a body is a whole `.tf` file, as opposed to the inside of an `encryption` block. */
export function isModuleFile(body: Body): boolean {
  return body.content({ blocks: { terraform: 0 }, partial: true }).blocks.length > 0;
}
