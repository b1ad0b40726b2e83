// What the command needs to read the library's results.

export { REFLOG } from "../inventory/unpacking/git/repository.ts";
export { couldNotJudge, isQuietCopy, needsAttention, placeOf, STATUSES } from "../operations/audit/result.ts";
