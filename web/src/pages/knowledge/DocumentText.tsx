import { Fragment } from "preact";
import { useMemo } from "preact/hooks";
import type { Excerpt } from "../../types";
import { numbered } from "./about";

const PAGE_LINE = /^\[(?:Page|Slide) \d+\]\n/;
const OMISSION = /^\[(Not read: .+)\]$/m;

/** Each page of a part, as the texts before, inside and after the cited passage. */
function pagesOf({ text, start, cited }: Excerpt) {
  const { start: from, end: to } = cited ?? { start: 0, end: 0 };
  let offset = start;
  return text.split("\f").map((page) => {
    // The server counts code points, and a string's indices count UTF-16 units.
    const points = [...page];
    const cuts = [0, Math.max(0, from - offset), Math.max(0, to - offset), points.length];
    offset += points.length + 1;
    return [0, 1, 2].map((at) => points.slice(cuts[at], cuts[at + 1]).join(""));
  });
}

/** The lines that say what was not read are set apart from the document's own words. */
function Words({ text, hasOmissions }: { text: string; hasOmissions: boolean }) {
  const parts = hasOmissions ? text.split(OMISSION) : [text];
  return parts.map((part, at) =>
    at % 2 ? (
      <span key={at} class="knowledge-omission">
        {part}
      </span>
    ) : (
      part
    ),
  );
}

export function DocumentText({ excerpt }: { excerpt: Excerpt }) {
  const pages = useMemo(() => pagesOf(excerpt), [excerpt]);
  const { page: first, page_unit } = excerpt;
  const hasOmissions = excerpt.omissions.length > 0;
  return (
    <article class="knowledge-text">
      {pages.map(([before = "", inside, after = ""], at) => (
        <Fragment key={at}>
          {first && excerpt.pages > 1 && <p class="divider">{numbered(page_unit, first + at)}</p>}
          <p>
            <Words
              text={first ? before.replace(PAGE_LINE, "") : before}
              hasOmissions={hasOmissions}
            />
            {inside && <mark>{inside}</mark>}
            <Words
              text={first && !before && !inside ? after.replace(PAGE_LINE, "") : after}
              hasOmissions={hasOmissions}
            />
          </p>
        </Fragment>
      ))}
    </article>
  );
}
