/** What is said of a document, wherever it is shown. */

import type { Document } from "../../types";
import { moment } from "../parts/format";
import { Tag } from "../parts/Sheet";

const TYPES: Record<string, string> = Object.fromEntries(
  Object.entries({
    Word: "doc docx docm",
    Excel: "xls xlsx xlsm xlsb",
    PowerPoint: "ppt pptx pptm ppsx",
    Text: "txt text",
    Markdown: "md markdown",
    "Web page": "html htm xhtml",
    Mail: "eml msg mbox",
  }).flatMap(([type, kinds]) => kinds.split(" ").map((kind) => [kind, type])),
);

export const typeOf = (kind: string | null) => kind && (TYPES[kind] ?? kind.toUpperCase());

export const numbered = (unit: string, page: number) =>
  `${unit === "slide" ? "Slide" : "Page"} ${page}`;

function sourceOf({ path, added_by }: Document) {
  if (!path) return added_by ? "Pasted text" : "From Paperless-ngx";
  return added_by && !path.includes("/") ? `Uploaded as ${path}` : path;
}

export const factsOf = (document: Document) =>
  [typeOf(document.kind), moment(document.modified_at), sourceOf(document)].filter(Boolean);

/** It tells apart documents that have the same title. */
export function Age({ of: { is_newest } }: { of: Pick<Document, "is_newest"> }) {
  if (is_newest === null) return null;
  return is_newest ? <Tag tone="good">Newest</Tag> : <Tag>Older</Tag>;
}

export function NotRead({ omissions, most }: { omissions: string[]; most?: number }) {
  if (!omissions.length) return null;
  const shown = omissions.slice(0, most);
  const more = omissions.length - shown.length;
  return (
    <p class="hint knowledge-omission">
      Not read: {shown.join("; ")}
      {more > 0 && `; and ${more} more`}.
    </p>
  );
}
