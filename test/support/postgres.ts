import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Client } from "pg";
import { tool } from "../../scripts/tools.mjs";
import { newAuthority } from "./certificates.ts";
import { until } from "./run.ts";
import { freePort, listen } from "./servers.ts";

export const PASSWORD = "made-up p@ss/word:7";
const NOBODY = 65534;
const ACCESS = `host all postgres 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 trust clientcert=verify-ca
hostnossl all plain 127.0.0.1/32 trust
host all tofu 127.0.0.1/32 scram-sha-256
`;

/**
 * Real PostgreSQL on loopback, with TLS under `authority`. The role `tofu` has PASSWORD, `certified` needs a client
 * certificate, and `plain` gets in only without TLS. `sql` runs as the superuser. `fresh` is for `storeSuite`.
 */
export async function startPostgres() {
  const home = mkdtempSync(join(tmpdir(), "tofucrypt-postgres-"));
  // It refuses to run as root.
  const as = { cwd: home, env: { LC_ALL: "C" }, ...(process.getuid?.() === 0 && { uid: NOBODY, gid: NOBODY }) };
  const authority = await newAuthority();
  const { cert, key } = await authority.issue();
  for (const [name, content] of Object.entries({ cert, key, ca: authority.pem, hba: ACCESS })) {
    writeFileSync(join(home, name), content, { mode: 0o600 });
    if (as.uid) chownSync(join(home, name), NOBODY, NOBODY);
  }
  if (as.uid) chownSync(home, NOBODY, NOBODY);
  const bin = reachable(dirname(tool("postgresql")), home, as);
  execFileSync(join(bin, "initdb"), ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], as);

  const port = await freePort();
  const files = { hba_file: "hba", ssl_cert_file: "cert", ssl_key_file: "key", ssl_ca_file: "ca" };
  const settings = Object.entries(files).map(([name, file]) => `--${name}=${join(home, file)}`);
  const args = ["-D", "data", "-p", String(port), "-h", "127.0.0.1", "-k", "", "-F", "-l", ...settings];
  const child = spawn(join(bin, "postgres"), args, { ...as, stdio: ["ignore", "ignore", "pipe"] });
  const [ended, stop] = [once(child, "exit"), () => child.kill("SIGINT")];
  process.on("exit", stop);
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  await until(() => {
    if (child.exitCode !== null) throw new Error(`postgres ended early:\n${log}`);
    return log.includes("ready to accept");
  }, "postgres to start");

  const admin = new Client({ host: "127.0.0.1", port, user: "postgres", ssl: false });
  await admin.connect();
  const sql = async (text, values) => (await admin.query(text, values)).rows;
  await sql(`CREATE ROLE tofu LOGIN SUPERUSER PASSWORD '${PASSWORD}'; CREATE ROLE certified LOGIN SUPERUSER;
    CREATE ROLE plain LOGIN SUPERUSER; CREATE SEQUENCE public.global_states_id_seq AS bigint`);

  const proxies = [];
  const tables = new Map();
  /** It ends the places that have been used, whose states a run would find as unclaimed. */
  async function fresh() {
    for (const [table, { isUsed }] of tables) if (isUsed() && tables.delete(table)) await sql(`DROP TABLE ${table}`);
    const proxy = await startFaultProxy(port);
    // A name that breaks any SQL into which it is pasted.
    const schema = `Team "${proxies.push(proxy)}"; --`;
    const table = `${admin.escapeIdentifier(schema)}.states`;
    await sql(`CREATE SCHEMA ${admin.escapeIdentifier(schema)}; CREATE TABLE ${table}
      (id bigint NOT NULL DEFAULT nextval('public.global_states_id_seq') PRIMARY KEY, name text UNIQUE, data text)`);
    tables.set(table, proxy);
    const server = `postgres://tofu:${encodeURIComponent(PASSWORD)}@127.0.0.1:${proxy.port}/postgres`;
    const upsert = `INSERT INTO ${table} (name, data) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = $2`;
    return {
      ...proxy,
      schema,
      backend: `backend "pg" {\nconn_str = "${server}?sslmode=disable"\nschema_name = ${JSON.stringify(schema)}\n}`,
      env: {},
      url: (workspace) => `${server}/${encodeURIComponent(schema)}/states/${workspace}?sslmode=disable`,
      flags: [],
      put: (workspace, bytes) => sql(upsert, [workspace, String(bytes)]),
      get: async (workspace) => (await sql(`SELECT data FROM ${table} WHERE name = $1`, [workspace]))[0]?.data,
    };
  }

  async function close() {
    await Promise.all([admin.end(), ...proxies.map((proxy) => proxy.close())]);
    stop();
    await ended;
    rmSync(home, { recursive: true });
  }
  return { port, authority, sql, fresh, close, secrets: [PASSWORD, encodeURIComponent(PASSWORD)] };
}

/** The programs' folder, or a copy if it lies in one that only root can enter. */
function reachable(bin, home, as) {
  if (spawnSync(join(bin, "postgres"), ["--version"], as).status === 0) return bin;
  const copy = join(home, "programs");
  cpSync(dirname(bin), copy, { recursive: true, verbatimSymlinks: true });
  chmodSync(copy, 0o755);
  return join(copy, "bin");
}

/** What each fault waits for in the client's bytes. */
const MEETS = {
  hang: /./s,
  "upload-cut": /UPDATE|INSERT/,
  "reply-lost": /UPDATE|INSERT/,
  "lock-reply-lost": /pg_try_advisory_lock/,
};

/** Passes bytes on, and spoils them as `storeSuite` describes. A request is whatever the client sends at once. */
async function startFaultProxy(target) {
  const plan = { before() {} };
  const server = createServer({ noDelay: true }, async (client) => {
    const upstream = connect({ port: target, host: "127.0.0.1", noDelay: true });
    let losing = false;
    plan.isUsed = true;
    upstream.on("error", () => {}).on("close", () => client.destroy());
    upstream.on("data", (chunk) => {
      // "Ready for query" ends a reply, and by then the statement has committed.
      if (!losing) client.write(chunk);
      else if (chunk.includes("Z\0\0\0\x05I")) upstream.destroy();
    });
    try {
      for await (const chunk of client) {
        await plan.before();
        const fault = MEETS[plan.fault]?.test(chunk.toString("latin1")) && plan.count-- > 0 ? plan.fault : undefined;
        if (fault === "upload-cut") break;
        losing ||= fault?.endsWith("reply-lost");
        if (fault !== "hang") upstream.write(chunk);
      }
    } catch {
      // The client was cut off.
    }
    upstream.end();
  });
  return {
    ...(await listen(server)),
    isUsed: () => plan.isUsed,
    fail: (fault, count) => void Object.assign(plan, { fault, count }),
    onRequest: (before) => void Object.assign(plan, { before }),
  };
}
