// Preloaded into the command, to refuse it every array of a megabyte or more. The error is the engine's own.
const refuse = () => new ArrayBuffer(Number.MAX_SAFE_INTEGER);

globalThis.Uint8Array = new Proxy(Uint8Array, {
  construct: (Real, args, Made) =>
    typeof args[0] === "number" && args[0] >= 2 ** 20 ? refuse() : Reflect.construct(Real, args, Made),
});
