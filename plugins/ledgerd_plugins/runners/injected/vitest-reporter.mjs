// Vitest takes a reporter only as a module's default export. preload.cjs defines it.
export default globalThis[Symbol.for("ledgerd.vitest")];
