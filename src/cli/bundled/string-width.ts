/** Stands in for yargs's string-width, whose Unicode tables take 50 ms of every start. Our help is ASCII. */
export default function textWidth(text: string): number {
  return text.length;
}
