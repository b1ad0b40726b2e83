import { userInfo } from "node:os";
import type { Values } from "../../core/arguments.ts";
import { configError } from "../../core/errors.ts";
import type { Environment } from "../../core/plugins.ts";
import { type Parameters, severalHosts } from "./connection-string.ts";

/** No schema, table or index is ever created here, so the last four change nothing. */
export const ARGUMENTS = {
  conn_str: { type: "string" },
  schema_name: { type: "string" },
  table_name: { type: "string" },
  index_name: { type: "string" },
  skip_schema_creation: { type: "boolean" },
  skip_table_creation: { type: "boolean" },
  skip_index_creation: { type: "boolean" },
} as const;

export const DEFAULTS = { port: "5432", schema: "terraform_remote_state", table: "states" } as const;

interface Rule {
  readonly variable?: string;
  /** The values that are supported, where not all are. */
  readonly only?: RegExp;
}

const NONE = /^$/;
const TLS_VERSION = /^TLSv1\.[0-3]$/;
const BOOLEAN = /^(1|t|true|yes|on|0|f|false|no|off)$/i;

/** The parameters that are the client's business. Any other goes to the server as a run-time setting, as in lib/pq. */
const CLIENT: Readonly<Record<string, Rule>> = {
  host: { variable: "PGHOST", only: /^[^@]/ },
  port: { variable: "PGPORT", only: /^([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])$/ },
  dbname: { variable: "PGDATABASE" },
  database: {},
  user: { variable: "PGUSER" },
  password: { variable: "PGPASSWORD" },
  passfile: { variable: "PGPASSFILE" },
  connect_timeout: { variable: "PGCONNECT_TIMEOUT", only: /^\d{1,6}$/ },
  fallback_application_name: {},
  sslmode: { variable: "PGSSLMODE", only: /^(disable|allow|prefer|require|verify-ca|verify-full)$/ },
  sslnegotiation: { variable: "PGSSLNEGOTIATION", only: /^(postgres|direct)$/ },
  channel_binding: { variable: "PGCHANNELBINDING", only: /^(disable|prefer|require)$/ },
  sslcert: { variable: "PGSSLCERT" },
  sslkey: { variable: "PGSSLKEY" },
  sslrootcert: { variable: "PGSSLROOTCERT" },
  sslinline: { only: BOOLEAN },
  sslsni: { variable: "PGSSLSNI", only: /^(1|t|true|yes|on)$/i },
  ssl_min_protocol_version: { variable: "PGSSLMINPROTOCOLVERSION", only: TLS_VERSION },
  ssl_max_protocol_version: { variable: "PGSSLMAXPROTOCOLVERSION", only: TLS_VERSION },
  client_encoding: { variable: "PGCLIENTENCODING", only: /^(utf-?8|unicode)$/i },
  target_session_attrs: { variable: "PGTARGETSESSIONATTRS", only: /^(any|prefer-standby)$/ },
  load_balance_hosts: { variable: "PGLOADBALANCEHOSTS", only: /^(disable|random)$/ },
  min_protocol_version: { variable: "PGMINPROTOCOLVERSION", only: /^3\.0$/ },
  max_protocol_version: { variable: "PGMAXPROTOCOLVERSION", only: /^(3\.[02]|latest)$/ },
  binary_parameters: { only: BOOLEAN },
  disable_prepared_binary_result: { only: BOOLEAN },
  ...Object.fromEntries(
    `hostaddr service krbsrvname krbspn realm gssencmode gssdelegation gsslib requiressl requirepeer require_auth
     sslcompression sslcertmode sslcrl sslcrldir sslpassword`
      .split(/\s+/)
      .map((name) => [name, { variable: `PG${name.replace("_", "").toUpperCase()}`, only: NONE }]),
  ),
};

const SERVER_VARIABLES = {
  options: "PGOPTIONS",
  application_name: "PGAPPNAME",
  datestyle: "PGDATESTYLE",
  timezone: "PGTZ",
  geqo: "PGGEQO",
};

export interface Place {
  readonly host: string;
  readonly port: string;
  readonly database: string;
  readonly schema: string;
  readonly table: string;
}

export interface PgSettings extends Place {
  readonly user: string;
  readonly sslmode: string;
  readonly client: ReadonlyMap<string, string>;
  /** What the server is told when the connection starts. */
  readonly startup: Readonly<Record<string, string>>;
}

export function readSettings(given: Parameters, values: Values<typeof ARGUMENTS>, env: Environment): PgSettings {
  const client = clientParameters(given, env);
  const host = client.get("host") ?? "localhost";
  const user = client.get("user") ?? systemUser(env);
  const database = client.get("database") ?? client.get("dbname") ?? user;
  const startup = Object.fromEntries([
    ["application_name", client.get("fallback_application_name") ?? "tofucrypt"],
    ...Object.entries(SERVER_VARIABLES).flatMap(([name, variable]) => (env[variable] ? [[name, env[variable]]] : [])),
    ...[...given].filter(([name]) => !Object.hasOwn(CLIENT, name)),
    ...Object.entries({ user, database }),
  ]);
  const schema = values.schema_name ?? (env.PG_SCHEMA_NAME || DEFAULTS.schema);
  const table = values.table_name ?? (env.PG_TABLE_NAME || DEFAULTS.table);
  if (!schema || !table) throw configError("schema_name and table_name cannot be empty", "leave them out instead");
  if ([schema, table, ...given].join().includes("\0"))
    throw configError("a name or a connection parameter holds a zero byte", "remove it");
  const port = client.get("port") ?? DEFAULTS.port;
  return { host, port, database, schema, table, user, sslmode: sslmodeOf(client, host), client, startup };
}

/** With a workspace it names that state, and without one the table. */
export function labelOf({ host, port, database, schema, table }: Place, workspace = ""): string {
  const server = /^[\da-f.]*:[\da-f:.]+$/i.test(host) ? `[${host}]` : encodeURIComponent(host);
  return `postgres://${server}:${port}/${[database, schema, table, workspace].map(encodeURIComponent).join("/")}`;
}

function clientParameters(given: Parameters, env: Environment): Parameters {
  const client: Parameters = new Map();
  for (const [name, { variable, only }] of Object.entries(CLIENT)) {
    const value = given.get(name) ?? (variable && env[variable]);
    if (!value) continue;
    if (name === "host" && value.includes(",")) throw severalHosts();
    if (only?.test(value) === false) {
      const source = given.has(name) ? `the connection parameter ${name}` : variable;
      throw configError(
        only === NONE ? `${source} is not supported` : `${source} has a value that is not supported`,
        "docs/backends.md lists what the pg backend takes",
      );
    }
    client.set(name, value);
  }
  return client;
}

/** lib/pq's default is `require`, where libpq's is `prefer`. */
function sslmodeOf(client: Parameters, host: string): string {
  if (host.startsWith("/")) return "disable";
  const trustsSystem = client.get("sslrootcert") === "system";
  const mode = client.get("sslmode") ?? (trustsSystem ? "verify-full" : "require");
  if (trustsSystem && mode !== "verify-full")
    throw configError(`sslmode=${mode} is too weak for sslrootcert=system`, "use verify-full");
  if (client.get("sslnegotiation") === "direct" && !/^(require|verify)/.test(mode))
    throw configError(`sslmode=${mode} is too weak for sslnegotiation=direct`, "use require or above");
  return mode;
}

function systemUser(env: Environment): string {
  try {
    return env.USER || userInfo().username;
  } catch {
    throw configError("the connection string names no user", "add one, or set PGUSER");
  }
}
