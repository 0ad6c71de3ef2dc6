import { Link } from "../../router";
import type { Collection } from "../../types";
import { ClassTag } from "../parts/DataClass";
import { day } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { useList } from "../parts/useList";
import { Age, numbered, typeOf } from "./about";

const LEAD = 60;

/** Only a few lines of a passage are shown, so they begin near the longest word that was sought. */
function aroundMatch(text: string, q: string) {
  const words = q.toLowerCase().split(/\s+/);
  const lowered = text.toLowerCase();
  const word = words.sort((a, b) => b.length - a.length).find((one) => lowered.includes(one));
  const at = word ? lowered.indexOf(word) : 0;
  const from = at > LEAD ? text.lastIndexOf(" ", at - LEAD) : -1;
  return from > 0 ? `…${text.slice(from)}` : text;
}

export function Results(props: { q: string; only?: string; collections?: Collection[] }) {
  const { q, only, collections } = props;
  const query = new URLSearchParams({ q, limit: "20", ...(only && { collection: only }) });
  const found = useList(`/search?${query}`);
  return (
    <Rows list={found} loading="Searching…" empty={`No document matches “${q}”.`}>
      {({ link, title, text, data_class, collection_id, ...about }) => (
        <Row
          key={link}
          title={
            <Link to={link} class="sheet-link">
              {title}
            </Link>
          }
          tags={
            <>
              <ClassTag of={data_class} />
              <Age of={about} />
            </>
          }
          facts={[
            about.page && numbered(about.page_unit, about.page),
            typeOf(about.kind),
            day(about.modified_at),
            about.path?.includes("/")
              ? about.path
              : collections?.find(({ id }) => id === collection_id)?.name,
          ]}
          below={
            <p class="sheet-excerpt" dir="auto">
              {aroundMatch(text, q)}
            </p>
          }
        />
      )}
    </Rows>
  );
}
