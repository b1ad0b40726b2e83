import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { configError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import type { KeyProviderType, PluginContext, Plugins } from "../core/plugins.ts";
import { readGroupFile } from "./group-file.ts";
import { type GroupOptions, KeyGroup } from "./key-group.ts";

/** Set for the members' programs, so that a group is refused inside a group however it is started. */
const INSIDE_GROUP = "TOFUCRYPT_IN_KEY_GROUP";

/** The group in a file. Paths in that file start at its own folder. */
export function openGroup(file: string, plugins: Plugins, context: PluginContext, options: GroupOptions): KeyGroup {
  if (context.env[INSIDE_GROUP])
    throw configError("a key group cannot be a member of a key group", "copy its members into the outer group file");
  const named = givenPath(context.folder, file, "key-group");
  const inside = { ...context, folder: dirname(named.path), env: { ...context.env, [INSIDE_GROUP]: "1" } };
  const read = () => context.shared(`key group ${named.path}`, () => readGroupFile(named, plugins, inside));
  return new KeyGroup(read, context, options);
}

/** The `external` provider, which runs `tofucrypt key-group FILE` in this process. A wrapper around it is a program. */
export function withKeyGroups(external: KeyProviderType, plugins: Plugins): KeyProviderType {
  return {
    ...external,
    create(values, context) {
      const [program = "", command, file, ...more] = values.command as string[];
      const isOurs = /(^|[/\\])tofucrypt(\.exe|\.cmd|\.cjs)?$/.test(program) && command === "key-group";
      // A path that tofu cannot start must fail here too.
      const isThere = basename(program) === program || existsSync(resolve(context.folder, program));
      const isPlain = more.length === 0 || (more.length === 2 && more[0] === "--timeout");
      return isOurs && isThere && isPlain && file && !file.startsWith("-")
        ? openGroup(file, plugins, context, {})
        : external.create(values, context);
    },
  };
}
