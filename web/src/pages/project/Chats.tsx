import { Link } from "../../router";
import { day } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";

export function Chats({ id }: { id: string }) {
  const chats = useList(`/chats?project=${id}`);
  return (
    <Section title="Chats">
      <Rows list={chats} empty="No chats yet.">
        {(chat) => (
          <Row
            key={chat.id}
            title={
              <Link to={`/chats/${chat.id}`} class="sheet-link">
                {chat.title || "Untitled"}
              </Link>
            }
            tags={chat.waiting ? <Tag tone="wary">Waiting</Tag> : null}
            facts={[day(chat.updated_at)]}
          />
        )}
      </Rows>
    </Section>
  );
}
