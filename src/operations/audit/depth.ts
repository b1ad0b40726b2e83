// How far an audit goes beyond the files in use.

/** Each is on unless it is false, or the audit uses no keys. Where it is true, every envelope there is decrypted too. */
export interface Depth {
  /** The earlier versions that remote backends keep. True also lifts the limit on their number. */
  readonly history?: boolean | undefined;
  /** Every commit. By default that is for the folders among the locations; true searches their whole repositories. */
  readonly gitHistory?: boolean | undefined;
  /** The other states in the buckets, containers and other places that the deployments use. */
  readonly unclaimed?: boolean | undefined;
  /** Classify without any key, and run no configured program. */
  readonly noKeys?: boolean | undefined;
}

export function examines(depth: Depth, part: "history" | "gitHistory" | "unclaimed"): boolean {
  return depth[part] ?? !depth.noKeys;
}

export function wantsSecrets({
  secrets,
  exposed,
}: {
  secrets?: boolean | undefined;
  exposed?: readonly string[] | undefined;
}): boolean {
  return secrets === true || Boolean(exposed?.length);
}
