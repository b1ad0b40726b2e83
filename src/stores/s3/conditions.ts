/** An ETag as If-Match may want it: as it came, and then without quotes, which alone DigitalOcean Spaces accepts. */
export function spellingsOf(etag: string | undefined): string[] {
  return etag ? [...new Set([etag, etag.replace(/^"(.+)"$/, "$1")])] : [];
}
