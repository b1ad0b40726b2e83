import { printable } from "../core/printable.ts";

/** Markup that we wrote. Whatever else goes into `html` is text. */
export class Markup {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

export type Part = Markup | string | number | readonly Part[];

export function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  const render = (part: Part): string => {
    if (part instanceof Markup) return part.source;
    if (typeof part === "object") return part.map(render).join("");
    return printable(String(part)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  };
  return new Markup(String.raw({ raw: strings }, ...parts.map(render)));
}
