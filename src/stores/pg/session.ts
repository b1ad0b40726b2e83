import { Socket } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { PATIENT_CONNECT } from "../../cloud/agent.ts";
import { routeTo } from "../../cloud/breaker.ts";
import { callService, retrying } from "../../cloud/calls.ts";
import { CredentialsRejected } from "../../cloud/faults.ts";
import { once } from "../../core/memo.ts";
import { importOptional } from "../../core/optional.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import { systemCode } from "../../core/system-error.ts";
import { passwordFor, tlsFor } from "./credentials.ts";
import { failure, lacksTls, SERVICE, worded } from "./errors.ts";
import type { PgSettings } from "./settings.ts";

/** One connection. It is never made again, since its locks end with it. */
export interface Session {
  /** It is given time for the `bytes` that it sends, and for what it receives. */
  query<Row extends object>(sql: string, values?: unknown[], bytes?: number): Promise<Row[]>;
  bytesRead(): number;
  isLost(): boolean;
  close(): Promise<void>;
}

/** Runs `begin` on a new session, which is then its to close. After a passing fault it starts over on another. */
export type Connect = <T>(call: Call, begin: (session: Session) => Promise<T>) => Promise<T>;

export function connector(settings: PgSettings, context: PluginContext): Connect {
  const tls = once(() => tlsFor(settings, context));

  async function signIn(signal: AbortSignal): Promise<Session> {
    const { sslmode } = settings;
    const attempt = async (secure: boolean): Promise<Session> =>
      open(settings, context, secure && (await tls()), signal);
    const secure = sslmode !== "disable" && sslmode !== "allow";
    return attempt(secure).catch((error: unknown) => {
      const mayChange = sslmode === "allow" || sslmode === "prefer";
      if (mayChange && (lacksTls(error) || systemCode(error) === "28000")) return attempt(!secure);
      throw error;
    });
  }

  return (call, begin) => {
    let latest: Session | undefined;
    const policy = {
      ...retrying(context, SERVICE, { server: settings.host }),
      bytes: () => latest?.bytesRead() ?? 0,
      route: routeOf(settings),
    };
    return callService(policy, call, async (signal) => {
      const session = await signIn(signal).catch((error: unknown) => Promise.reject(worded(error)));
      latest = session;
      return begin(session).catch(async (error: unknown) => {
        await session.close();
        throw error;
      });
    });
  };
}

export function routeOf({ schema, table, ...connection }: PgSettings): Route {
  return routeTo(`${schema}.${table}`, connection);
}

function noChannelBinding(): Error {
  return failure(
    "did not sign us in with channel binding, which channel_binding=require demands",
    "it needs TLS and a SCRAM password; otherwise use channel_binding=prefer",
  );
}

/** The client passes only a port and a host, or the path of a socket. */
function patientSocket(): Socket {
  const socket = new Socket();
  const connect = socket.connect.bind(socket);
  return Object.assign(socket, {
    connect: (port: number | string, host?: string) =>
      connect(typeof port === "string" ? { path: port } : { port, host, ...PATIENT_CONNECT }),
  });
}

async function open(
  settings: PgSettings,
  context: PluginContext,
  ssl: ConnectionOptions | false,
  signal: AbortSignal,
): Promise<Session> {
  const { Client } = await importOptional("pg", () => import("pg"));
  signal.throwIfAborted();
  const socket = patientSocket();
  const binding = settings.client.get("channel_binding") ?? "disable";
  const bound = { offered: false, proved: false };
  let lost = false;
  function cut(): void {
    lost = true;
    socket.destroy();
  }
  signal.addEventListener("abort", cut);

  // Whatever is left out here, the client would take from process.env.
  const config = {
    host: settings.host,
    port: Number(settings.port),
    user: settings.user,
    database: settings.database,
    async password(): Promise<string> {
      if (binding === "require" && !bound.offered) throw noChannelBinding();
      const password = await passwordFor(settings, context);
      if (password) return password;
      throw new CredentialsRejected(
        `${SERVICE} denied the sign-in: it wants a password`,
        "put it in PGPASSWORD or a 0600 ~/.pgpass",
      );
    },
    ssl,
    enableChannelBinding: Boolean(ssl) && binding !== "disable",
    sslnegotiation: ssl && settings.client.get("sslnegotiation") === "direct" ? "direct" : "postgres",
    connectionTimeoutMillis: 1000 * Number(settings.client.get("connect_timeout") ?? 0),
    keepAlive: true,
    stream: () => socket,
  } as const;
  // It has no option for run-time settings.
  const client = Object.assign(new Client(config), { getStartupConf: () => settings.startup });
  client.on("error", cut);
  // The client binds the channel where it can, and has no option to insist on it.
  client.connection.on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
    bound.offered = Boolean(ssl) && mechanisms.includes("SCRAM-SHA-256-PLUS");
  });
  client.connection.on("authenticationSASLFinal", () => {
    bound.proved = bound.offered;
  });
  try {
    await client.connect();
    if (binding === "require" && !bound.proved) throw noChannelBinding();
  } catch (error) {
    cut();
    throw error;
  }

  function query<Row extends object>(sql: string, values: unknown[] = [], bytes = 0): Promise<Row[]> {
    const before = socket.bytesRead;
    return callService(
      { service: SERVICE, timeoutMs: context.timeoutMs, bytes: () => bytes + socket.bytesRead - before },
      {},
      async (limit) => {
        limit.addEventListener("abort", cut);
        return (await client.query(sql, values).catch((error: unknown) => Promise.reject(worded(error)))).rows;
      },
    );
  }

  async function close(): Promise<void> {
    const policy = { service: SERVICE, timeoutMs: context.timeoutMs };
    if (!lost) await callService(policy, {}, () => client.end()).catch(() => {});
    cut();
  }
  return { query, bytesRead: () => socket.bytesRead, isLost: () => lost, close };
}
