// What the command needs to read the library's results.

export { couldNotJudge, isQuietCopy, needsAttention, placeOf, STATUSES } from "../operations/audit/result.ts";
