import { format } from "node:util";

/** Takes the place of yargs's translations, which it would look for on the disk. */
export default function english(): object {
  return {
    __: (text: string, ...values: unknown[]) => format(text, ...values),
    __n: (one: string, many: string, count: number, ...values: unknown[]) =>
      format(count === 1 ? one : many, ...values),
    setLocale: () => {},
    getLocale: () => "en",
  };
}
