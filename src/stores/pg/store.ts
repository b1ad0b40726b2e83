import { toUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Listed, LockedState, Store, Surroundings } from "../../core/store.ts";
import { changedMeanwhile } from "../lock-info.ts";
import { verifiedWrite } from "../verified-write.ts";
import { holderOf, lockCreation, lockRow, unlockCreation } from "./lock.ts";
import { connector, routeOf, type Session } from "./session.ts";
import { labelOf, type PgSettings } from "./settings.ts";

/** A write names the old value by its digest, so that no plaintext is sent back, where the server might log it. */
const DIGEST = "encode(sha256(convert_to(data, 'UTF8')), 'hex')";

/** A query locks each table that it reads, and a server has room for only so many locks. */
const TABLES_PER_QUERY = 200;

type Table = Pick<PgSettings, "schema" | "table">;

interface Row {
  readonly data: string | null;
  readonly digest: string | null;
}

/** A state's name is its workspace. With `only`, the store lists just that one. */
export function pgStore(settings: PgSettings, context: PluginContext, only?: string): Store {
  const connect = connector(settings, context);
  const table = quoted(settings);

  function ask<R extends object>(call: Call, sql: string, values: unknown[]): Promise<R[]> {
    return connect(call, (session) => session.query<R>(sql, values).finally(session.close));
  }
  async function read(name: string, call: Call): Promise<Uint8Array | undefined> {
    return bytesOf((await ask<Row>(call, `SELECT data FROM ${table} WHERE name = $1`, [name]))[0]);
  }
  async function idOf(session: Session, name: string): Promise<string | undefined> {
    return (await session.query<{ id: string }>(`SELECT id FROM ${table} WHERE name = $1`, [name]))[0]?.id;
  }

  /** Every write goes through the session that holds the lock, so none can outlive the lock. */
  function writable(session: Session, name: string, lockedId: string | undefined, create = false): LockedState {
    let id = lockedId;
    let seen: Row | undefined;

    function held<R extends object>(sql: string, values: unknown[], bytes = 0): Promise<R[]> {
      return session.query<R>(sql, values, bytes).catch((error: unknown) => {
        if (!session.isLost() || !(error instanceof TofucryptError)) throw error;
        const details = ["our lock ended with the connection"];
        throw new TofucryptError("service", error.message, {
          details,
          hint: "run the command again",
          outage: error.outage,
        });
      });
    }

    async function write(bytes: Uint8Array): Promise<void> {
      const data = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      if (id === undefined && !create) throw changedMeanwhile();
      const insert = `INSERT INTO ${table} (name, data) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING
        RETURNING id, pg_advisory_lock(id), ${DIGEST} AS digest`;
      const update = `UPDATE ${table} SET data = $2 WHERE name = $1 AND id = $3 AND ${DIGEST} IS NOT DISTINCT FROM $4
        RETURNING id, ${DIGEST} AS digest`;
      const isNew = id === undefined;
      const values = isNew ? [name, data] : [name, data, id, seen?.digest ?? null];
      const [row] = await held<Row & { id: string }>(isNew ? insert : update, values, data.length);
      if (!row) throw changedMeanwhile();
      [id, seen] = [row.id, row];
      if (isNew) await unlockCreation(session, settings);
    }

    return {
      async read() {
        if (id === undefined) return undefined;
        const [row] = await held<Row>(`SELECT data, ${DIGEST} AS digest FROM ${table} WHERE name = $1`, [name]);
        seen = row && { data: null, digest: row.digest };
        return bytesOf(row);
      },
      // Reading back has a connection of its own, since the lock's may be what was lost.
      replace: (bytes) =>
        verifiedWrite(
          bytes,
          () => write(bytes),
          () => read(name, {}),
        ),
      release: () => release(session),
    };
  }

  return {
    async *list(call) {
      const sql = `SELECT name, octet_length(data) AS size FROM ${table} WHERE name = coalesce($1, name) ORDER BY name`;
      for (const { name, size } of await ask<{ name: string; size: number | null }>(call, sql, [only ?? null]))
        yield { name, workspace: name, size: size ?? 0 };
    },
    label: (name) => labelOf(settings, name),
    read,
    route: routeOf(settings),
    heldBy: (name, call) =>
      connect(call, (session) =>
        idOf(session, name)
          .then((id) => (id === undefined ? undefined : holderOf(session, [id])))
          .finally(session.close),
      ),
    lock: (name, call) =>
      connect(call, async (session) => {
        let id = await idOf(session, name);
        if (id === undefined && call.create) {
          await lockCreation(session, settings);
          id = await idOf(session, name);
          if (id !== undefined) await unlockCreation(session, settings);
        }
        if (id !== undefined) await lockRow(session, settings, id);
        return writable(session, name, id, call.create);
      }),
  };
}

function quoted({ schema, table }: Table): string {
  return [schema, table].map((name) => `"${name.replaceAll('"', '""')}"`).join(".");
}

/** Every table in the database that has a backend's columns, and that the role may read. */
export function surroundingsOf(settings: PgSettings, context: PluginContext): Surroundings {
  const sql = `SELECT table_schema AS schema, table_name AS table FROM information_schema.columns GROUP BY 1, 2
    HAVING array_agg(column_name || ' ' || data_type ORDER BY column_name)::text[] = '{data text,id bigint,name text}'
      OR array_agg(column_name || ' ' || data_type ORDER BY column_name)::text[] = '{data text,id integer,name text}'`;
  async function listAll(session: Session): Promise<(Listed & { store: Store })[]> {
    const tables = await session.query<Table>(sql, []);
    const stores = tables.map((table) => pgStore({ ...settings, ...table }, context));
    const selects = tables.map(
      (table, at) => `SELECT ${at} AS at, name, octet_length(data) AS size FROM ${quoted(table)}`,
    );
    const all: (Listed & { store: Store })[] = [];
    while (selects.length > 0) {
      const union = `${selects.splice(0, TABLES_PER_QUERY).join(" UNION ALL ")} ORDER BY at, name`;
      for (const { at, name, size } of await session.query<{ at: number; name: string; size: number | null }>(
        union,
        [],
      ))
        all.push({ name, workspace: name, size: size ?? 0, store: stores[at] as Store });
    }
    return all;
  }
  return {
    label: labelOf(settings).split("/", 4).join("/"),
    async *list(call) {
      yield* await connector(settings, context)(call, (session) => listAll(session).finally(session.close));
    },
  };
}

/** Closing alone would do, but the server may notice only after the next run has asked. */
async function release(session: Session): Promise<void> {
  await session.query("SELECT pg_advisory_unlock_all()").catch(() => {});
  await session.close();
}

function bytesOf(row: Row | undefined): Uint8Array | undefined {
  return row && toUtf8(row.data ?? "");
}
