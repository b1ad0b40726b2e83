import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { start, until } from "./run.ts";

/** Puts a server on a free loopback port, or on a Unix socket. `close` also cuts its open connections. */
export async function listen(server, path) {
  const sockets = new Set();
  // Node closes an idle connection after five seconds, which would cut a request now and then on a slow machine.
  server.keepAliveTimeout = 0;
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket)).on("error", () => {});
  });
  await new Promise((resolve) => server.listen(path ? { path } : { port: 0, host: "127.0.0.1" }, resolve));
  const close = () =>
    new Promise((resolve) => {
      server.close(resolve);
      for (const socket of sockets) socket.destroy();
    });
  return { port: server.address().port, close };
}

/** A loopback port on which nothing listens. */
export async function freePort() {
  const { port, close } = await listen(createServer());
  await close();
  return port;
}

export async function bodyOf(request) {
  return Buffer.concat(await request.toArray());
}

/**
 * A CONNECT proxy that maps host names to loopback ports, as in `{ "kms.example.com": 4567 }`, and refuses the rest.
 * It lets real programs talk to stand-ins under their real names. `seen` lists each host asked for.
 */
export async function startProxy(routes) {
  const seen = [];
  const server = createHttpServer((_, response) => response.writeHead(403).end());
  server.on("connect", (request, socket, head) => {
    const host = request.url.replace(/:\d+$/, "");
    seen.push(host);
    if (!Object.hasOwn(routes, host)) return void socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    const upstream = connect(routes[host], "127.0.0.1", () => {
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      upstream.write(head);
      upstream.pipe(socket).pipe(upstream);
    });
    upstream.on("error", () => socket.destroy());
    socket.on("close", () => upstream.destroy());
  });
  const { port, close } = await listen(server);
  return { url: `http://127.0.0.1:${port}`, seen, close };
}

/** Starts a real server program and waits until `ready()` holds, by default until `port` accepts connections. */
export async function startProgram(
  program,
  args,
  { port, ready = () => accepts(port), signal = "SIGKILL", ...options },
) {
  const { child, done } = start(program, args, options);
  const stop = () => child.kill(signal);
  process.on("exit", stop);
  let ended;
  done.then((result) => {
    ended = result;
  });
  await until(
    async () => {
      if (ended) throw new Error(`${program} ended early:\n${ended.err}${ended.out}`);
      return ready().catch(() => false);
    },
    `${program} to start`,
    120,
  );
  return {
    async close() {
      stop();
      await done;
    },
  };
}

function accepts(port) {
  return new Promise((resolve, reject) => {
    const socket = connect(port, "127.0.0.1", () => resolve(Boolean(socket.destroy()))).on("error", reject);
  });
}
