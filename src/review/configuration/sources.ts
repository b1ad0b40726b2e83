import { constantBoolean, constantString } from "../../config/decode.ts";
import { parseFiles, sourceOf } from "../../config/folder.ts";
import type { ModuleFile } from "../../config/module.ts";
import { parseSource } from "../../config/source.ts";
import { checkSize, MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { memo } from "../../core/memo.ts";
import { entriesOf } from "../../format/plan-entry.ts";
import { moduleFolder } from "../../format/plan-file.ts";
import { type Attribute, type Block, type Expression, parseExpression } from "../../hcl/index.ts";

// A plan holds the files of each of its modules.

/** A block, and then the blocks that override it. */
export type Declared = readonly [Block, ...Block[]];

/** Parses the module that these calls lead to. Its override files come last. */
export type Sources = (calls: readonly string[]) => Promise<ModuleFile[]>;

export function sourcesIn(archive: Uint8Array): Sources {
  const folders = new Map<string, Map<string, () => Uint8Array>>();
  for (const [entry, inflate] of entriesOf(archive)) {
    const end = entry.lastIndexOf("/") + 1;
    memo(folders, entry.slice(0, end), () => new Map()).set(entry.slice(end), inflate);
  }
  let size = 0;
  return async (calls) => {
    const folder = folders.get(moduleFolder(calls)) ?? new Map<string, () => Uint8Array>();
    const files = await parseFiles([...folder.keys()], async (name) => {
      const bytes = folder.get(name)?.() as Uint8Array;
      size += bytes.length;
      checkSize("its configuration", size, MAX_CONFIG_BYTES);
      // A plan is made of what OpenTofu read, so odd line ends are not questioned here.
      return parseSource(sourceOf([...calls.map((call) => `module.${call}`), name].join("/"), bytes));
    });
    return files.sort((a, b) => Number(a.override) - Number(b.override));
  };
}

export function blocksIn(outer: readonly { body: Block["body"] }[], type: string, labels: number): Block[] {
  return outer.flatMap(({ body }) => body.content({ blocks: { [type]: labels }, partial: true }).blocks);
}

/** Blocks of one type, each with its overrides. By default a block goes by its labels, joined by dots. */
export function byName(
  blocks: readonly Block[],
  nameOf = (block: Block): string => block.labels.join("."),
): Map<string, Declared> {
  const all = new Map<string, Block[]>();
  for (const block of blocks) memo(all, nameOf(block), () => []).push(block);
  return all as Map<string, unknown> as Map<string, Declared>;
}

/** An override's argument comes before the declaration's. */
export function argumentOf(blocks: readonly Block[], name: string): Attribute | undefined {
  return blocks
    .map(({ body }) => body.content({ attributes: [name], partial: true }).attributes.get(name))
    .findLast(Boolean);
}

export function isOn(blocks: readonly Block[], name: string): boolean {
  const attribute = argumentOf(blocks, name);
  return attribute !== undefined && constantBoolean(attribute);
}

/** Undefined where it is absent or empty. */
export function textArgument(blocks: readonly Block[], name: string): string | undefined {
  const attribute = argumentOf(blocks, name);
  return (attribute && constantString(attribute)) || undefined;
}

/** For a place that takes an address: JSON writes one in quotes, and so did old configurations. */
export function unquoted(expression: Expression): Expression {
  const isQuoted = expression.kind === "json-string" || expression.kind === "string";
  return isQuoted ? parseExpression({ name: expression.at.source.name, text: expression.text }) : expression;
}

export function itemsOf(expression: Expression | undefined): Expression[] {
  return expression?.kind === "tuple" ? expression.items.map(unquoted) : [];
}
