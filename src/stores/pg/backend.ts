import { about, usageError } from "../../core/errors.ts";
import type { BackendType } from "../../core/store.ts";
import { parseConnectionString, parsePostgresUrl } from "./connection-string.ts";
import { ARGUMENTS, DEFAULTS, labelOf, readSettings } from "./settings.ts";
import { pgStore, surroundingsOf } from "./store.ts";

/** PostgreSQL: one row for each workspace. */
export const pg: BackendType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const parameters = parseConnectionString(values.conn_str ?? context.env.PG_CONN_STR ?? "");
    const settings = readSettings(parameters, values, context.env);
    return {
      ...pgStore(settings, context),
      stateOf: (workspace) => workspace,
      surroundings: surroundingsOf(settings, context),
    };
  },

  /** A connection URL stands for every workspace. Its path may go on: DATABASE[/SCHEMA/TABLE][/WORKSPACE]. */
  parseUrl(url) {
    const { parameters, path } = parsePostgresUrl(url);
    const [database, ...rest] = path;
    const [schema, table] = rest.length > 1 ? rest.splice(0, 2) : [];
    const name = rest[0] || undefined;
    const [host, port = DEFAULTS.port] = [parameters.get("host"), parameters.get("port")];
    const namesTwo = parameters.has("dbname") || parameters.has("database");
    if (!host || !database || namesTwo || !/^\d+$/.test(port) || rest.length > 1 || schema === "" || table === "") {
      throw usageError(
        "this postgres:// URL names no state and no table",
        "write postgres://HOST/DATABASE for all workspaces, and add /WORKSPACE or /SCHEMA/TABLE/WORKSPACE for one",
      );
    }
    const label = labelOf(
      { host, port, database, schema: schema ?? DEFAULTS.schema, table: table ?? DEFAULTS.table },
      name,
    );
    return {
      label,
      name,
      workspace: () => name,
      open(values, context) {
        if (values.conn_str !== undefined) {
          throw about(label, usageError("a URL takes no --backend-config conn_str", "give one or the other"));
        }
        const given = new Map([...parameters, ["port", port], ["dbname", database]]);
        const named = schema && table ? { schema_name: schema, table_name: table } : {};
        return pgStore(readSettings(given, { ...values, ...named }, context.env), context, name);
      },
    };
  },
};
