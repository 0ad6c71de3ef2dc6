import { useLayoutEffect, useState } from "preact/hooks";
import { Link, useQuery } from "../router";
import type { Excerpt } from "../types";
import { useAccount } from "../ui/account";
import { Problem } from "../ui/Problem";
import { usePoll } from "../ui/usePoll";
import { useResource } from "../ui/useResource";
import { contentOf, downloadOf } from "./files/Preview";
import { Age, factsOf, NotRead, numbered } from "./knowledge/about";
import { DocumentText } from "./knowledge/DocumentText";
import { Editing } from "./knowledge/Editing";
import { useList } from "./parts/useList";
import "./knowledge/knowledge.css";
import { CLASSES } from "./parts/DataClass";
import { share } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { isMissing, Missing } from "./parts/Missing";
import { Row, Rows } from "./parts/Rows";
import { Section, Sheet } from "./parts/Sheet";

const PART = 60_000;

/** The part of a citation's address that names its passage, less what is garbled in it. */
function citationOf(at: string | null, passage: string | null) {
  if (!/^\d{1,9}-\d{1,9}$/.test(at ?? "")) return "";
  return /^[0-9a-f]{12}$/.test(passage ?? "") ? `&at=${at}&passage=${passage}` : `&at=${at}`;
}

export default function DocumentPage({ id }: { id: string }) {
  const citation = citationOf(useQuery("at"), useQuery("passage"));
  return <Reader key={citation} id={id} citation={citation} />;
}

function Notice({ excerpt, id }: { excerpt: Excerpt; id: string }) {
  const { cited, page_unit, pages } = excerpt;
  const said = [
    !cited && "The cited passage is not here. The document may have changed since it was cited.",
    cited &&
      excerpt.id !== id &&
      "The cited document has been moved or removed. This one has the same passage.",
    cited?.page && `${numbered(page_unit, cited.page)} of ${pages}`,
  ].filter(Boolean);
  if (!said.length) return null;
  return (
    <p class="knowledge-notice" role="status">
      {said.join(" ")}
    </p>
  );
}

function Reader({ id, citation }: { id: string; citation: string }) {
  const me = useAccount();
  const [turnedTo, turnTo] = useState<number>();
  const from = turnedTo === undefined ? "" : `&start=${turnedTo}`;
  const loaded = useResource(`/documents/${id}?length=${PART}${from}${citation}`);
  const { data } = loaded;
  const collection = useList("/collections").data?.find((one) => one.id === data?.collection_id);
  usePoll(loaded.reload, { wanted: data?.state === "pending", everyMs: 1000 });
  useLayoutEffect(() => {
    const place = turnedTo === undefined ? ".knowledge-text mark" : ".knowledge-text";
    document.querySelector(place)?.scrollIntoView();
  }, [data?.start, data?.state]);

  if (isMissing(loaded.error) && citation) {
    return (
      <Sheet title="The cited document is no longer here" back={["/knowledge", "Knowledge"]}>
        <p role="status">
          It has been removed, or moved and changed, since it was cited.{" "}
          <Link to="/knowledge">Search your documents</Link>
        </p>
      </Sheet>
    );
  }
  if (isMissing(loaded.error)) {
    return (
      <Missing what="document">
        It may have been removed. <Link to="/knowledge">Search the others</Link>
      </Missing>
    );
  }
  const original = me.grants.includes("library") && data?.added_by === me.id && data.file_id;
  return (
    <Sheet
      title={data?.title ?? "Document"}
      back={data && [`/knowledge/${data.collection_id}`, "Collection"]}
      hint={data && [...factsOf(data), CLASSES[data.data_class]].join(" · ")}
      actions={
        <>
          {data && collection && (
            <Editing
              document={data}
              collection={collection}
              class="button"
              onChange={loaded.reload}
            />
          )}
          {original && (
            <a class="button" href={downloadOf(contentOf(original))} download>
              Download the original
            </a>
          )}
        </>
      }
    >
      <Loaded from={loaded}>
        {(excerpt) => (
          <>
            {excerpt.text && (
              <p class="hint">
                This is the text that searches read. <Age of={excerpt} />
              </p>
            )}
            <Problem text={excerpt.problem} />
            <NotRead omissions={excerpt.omissions} />
            {excerpt.state === "pending" && <p class="working">It is being read</p>}
            {excerpt.state === "ready" && citation && <Notice excerpt={excerpt} id={id} />}
            {excerpt.start > 0 && (
              <button
                type="button"
                onClick={() => turnTo(Math.max(0, Math.min(excerpt.start, excerpt.length) - PART))}
              >
                Earlier text
              </button>
            )}
            {excerpt.text && <DocumentText excerpt={excerpt} />}
            {excerpt.start + PART < excerpt.length && (
              <button type="button" onClick={() => turnTo(excerpt.start + PART)}>
                Later text ({share(excerpt.start + PART, excerpt.length)} so far)
              </button>
            )}
            {excerpt.links.length > 0 && <Links links={excerpt.links} />}
          </>
        )}
      </Loaded>
    </Sheet>
  );
}

function Links({ links }: Pick<Excerpt, "links">) {
  return (
    <Section title="Links to">
      <Rows list={{ data: links }} empty="">
        {({ name, document_id }) =>
          document_id ? (
            <Row
              key={name}
              title={
                <Link to={`/documents/${document_id}`} class="sheet-link">
                  {name}
                </Link>
              }
            />
          ) : (
            <Row key={name} title={name} facts={["not in this collection"]} />
          )
        }
      </Rows>
    </Section>
  );
}
