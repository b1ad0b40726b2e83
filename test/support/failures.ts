/** The start of a guide's script that goes on when tofucrypt fails, and notes its exit code and arguments in a file. */
export const notingFailures = (path) => `tofucrypt() { command tofucrypt "$@" || echo "$? $*" >> "${path}"; }\n`;
