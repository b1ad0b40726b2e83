const isMusl = process.platform === "linux" && !process.report.getReport().header.glibcVersionRuntime;
const system = isMusl ? "alpine" : process.platform.replace("win32", "windows");

/** Where `npm run package` writes this machine's executable, from the project's root. */
export const EXECUTABLE = `release/tofucrypt-${system}-${process.arch}${system === "windows" ? ".exe" : ""}`;
