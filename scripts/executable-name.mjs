const isMusl = process.platform === "linux" && !process.report.getReport().header.glibcVersionRuntime;
const system = isMusl ? "alpine" : process.platform.replace("win32", "windows");
const name = `tofucrypt-${system}-${process.arch}${system === "windows" ? ".exe" : ""}`;

/** The major version of Node that releases embed. An executable of an older one obeys NODE_OPTIONS. */
export const RELEASE_NODE = 26;
export const isReleaseNode = Number.parseInt(process.versions.node, 10) >= RELEASE_NODE;

/** Where `npm run package` writes this machine's executable, from the project's root. */
export const EXECUTABLE = `release/${name}`;
/** The tests load their guards and faults through NODE_OPTIONS, so they need an executable that obeys it. */
export const TEST_EXECUTABLE = isReleaseNode ? `release/for-tests/${name}` : EXECUTABLE;
