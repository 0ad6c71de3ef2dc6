import type { Token, Tokens } from "marked";
import { useMemo } from "preact/hooks";
import { elements } from "../../ui/markdown/elements";
import { parse } from "../../ui/markdown/parse";

const MARKER = /^\[((?:Page \d|Slide \d|File: |End of |Not read: |A recording, ).*)\]$/m;
const CELL_BREAK = /<br ?\/?>/g;

/** Markdown can break a line in a table's cell only with a tag, which is otherwise just text. */
function breakLines(tokens: Token[]) {
  for (const token of tokens) {
    if ("tokens" in token && token.tokens) breakLines(token.tokens);
    else if (token.type === "text") token.text = token.text.replace(CELL_BREAK, "\n");
  }
}

function TextBlock({ text }: { text: string }) {
  return useMemo(() => {
    const tokens = parse(text);
    for (const table of tokens.filter((token) => token.type === "table") as Tokens.Table[]) {
      for (const cell of [table.header, ...table.rows].flat()) breakLines(cell.tokens);
    }
    // As unsettled text, a document's diagram stays code and is not handed to the drawing library.
    return <>{elements(tokens, false)}</>;
  }, [text]);
}

/** The reader's Markdown, with its lines such as "[Page 2]" set apart from the file's own text. */
export function DocumentText({ text }: { text: string }) {
  return (
    <div class="markdown files-text">
      {text.split(MARKER).map((piece, at) =>
        at % 2 ? (
          <p key={at} class={piece.startsWith("Not read") ? "files-gap" : "files-marker"}>
            {piece}
          </p>
        ) : (
          <TextBlock key={at} text={piece} />
        ),
      )}
    </div>
  );
}

function rowsOf(text: string, delimiter: string) {
  const mark = `\\u{${delimiter.charCodeAt(0).toString(16)}}`;
  const cell = new RegExp(`(?: *"((?:[^"]|"")*)"|([^${mark}\\n]*))(${mark}|\\n|$)`, "gu");
  const rows: string[][] = [[]];
  for (const [, quoted, bare, end] of text.replace(/\n+$/, "").matchAll(cell)) {
    rows.at(-1)?.push(quoted?.replaceAll('""', '"') ?? bare ?? "");
    if (!end) break;
    if (end === "\n") rows.push([]);
  }
  return rows;
}

export function CsvTable({ text, delimiter }: { text: string; delimiter: string }) {
  const rows = useMemo(() => rowsOf(text, delimiter), [text, delimiter]);
  return (
    <div class="markdown files-text">
      <table tabIndex={0}>
        <tbody>
          {rows.map((row, at) => (
            <tr key={at}>
              {row.map((cell, column) => (
                <td key={column}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
