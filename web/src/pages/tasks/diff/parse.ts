/** Git's diffs, read without splitting one into lines, of which it can have millions. */

export interface FileDiff {
  path: string;
  notes: string[];
  binary: boolean;
  added: number;
  removed: number;
  /** From its first hunk on. */
  hunks: string;
}

export interface Line {
  sign: string;
  text: string;
  before?: number;
  after?: number;
}

/** A place in a file's hunks, and the numbers of the lines there. */
export interface Place {
  offset: number;
  before: number;
  after: number;
}

const ESCAPES: Record<string, string> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
};

/** Git quotes an unusual name as C does, with UTF-8 bytes in octal. */
function unquote(name: string) {
  if (!name.startsWith('"')) return name;
  const decode = (octals: string) =>
    new TextDecoder().decode(
      Uint8Array.from(octals.split("\\").slice(1), (octal) => Number.parseInt(octal, 8)),
    );
  return name
    .slice(1, -1)
    .replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, octals, letter) =>
      octals ? decode(octals) : (ESCAPES[letter] ?? letter),
    );
}

function occurrences(text: string, part: string) {
  let found = 0;
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + 1)) found++;
  return found;
}

function fileOf(text: string): FileDiff {
  const end = text.search(/\n(@@ |GIT binary patch|Binary files )/);
  const [names = "", ...head] = (end < 0 ? text : text.slice(0, end)).split("\n");
  const field = (name: string) =>
    head.find((line) => line.startsWith(`${name} `))?.slice(name.length + 1);
  const binary = end >= 0 && text[end + 1] !== "@";
  const hunks = end < 0 || binary ? "" : text.slice(end + 1);
  const [from, to, made] = [field("rename from"), field("rename to"), field("new file mode")];
  const notes = [
    made && (made === "120000" ? "new link" : "new"),
    field("deleted file mode") && "deleted",
    from && `renamed from ${unquote(from)}`,
    field("new mode") && `mode ${field("old mode")} to ${field("new mode")}`,
  ];
  return {
    // A name can have spaces, but without a rename the two names are equally long.
    path: to ? unquote(to) : unquote(names.slice((names.length + 1) / 2)).slice("b/".length),
    notes: notes.filter((note) => note !== undefined),
    binary,
    added: occurrences(hunks, "\n+"),
    removed: occurrences(hunks, "\n-"),
    hunks,
  };
}

export const filesOf = (diff: string) =>
  `\n${diff.replace(/\n$/, "")}`.split("\ndiff --git ").slice(1).map(fileOf);

const MAX_LINES = 1000;
const MAX_CHARACTERS = 100_000;
export const MAX_LINE = 2000;

/** As many lines as can be drawn without a pause, and where the rest begins. */
export function linesFrom(hunks: string, place: Place): { lines: Line[]; rest?: Place } {
  let { offset, before, after } = place;
  const lines: Line[] = [];
  for (let drawn = 0; offset < hunks.length; ) {
    if (lines.length >= MAX_LINES || drawn >= MAX_CHARACTERS)
      return { lines, rest: { offset, before, after } };
    const newline = hunks.indexOf("\n", offset);
    const text = hunks.slice(offset, newline < 0 ? undefined : newline);
    const line: Line = { sign: text.charAt(0), text };
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (line.sign === " " || line.sign === "-") line.before = before++;
    if (line.sign === " " || line.sign === "+") line.after = after++;
    lines.push(line);
    offset += text.length + 1;
    drawn += Math.min(text.length, MAX_LINE);
  }
  return { lines };
}
