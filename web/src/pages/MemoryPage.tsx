import { visible } from "../chat/Arguments";
import { CHATS_CHANGED, chatsChanged } from "../chat/finding/lists";
import { MemoryLink, MemoryVerdict } from "../chat/learning/MemoryVerdict";
import { Link, navigate } from "../router";
import type { Memory } from "../types";
import { useEvent } from "../ui/useEvent";
import { useResource } from "../ui/useResource";
import { MemoryButtons, useScope } from "./memory/MemoryRows";
import "./memory/memory.css";
import { RelationLines } from "./memory/RelationLines";
import { CLASSES } from "./parts/DataClass";
import { Facts } from "./parts/Facts";
import { moment } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { isMissing, Missing } from "./parts/Missing";
import { Row, Rows } from "./parts/Rows";
import { Section, Sheet } from "./parts/Sheet";
import { useList } from "./parts/useList";

const STATUSES = {
  verified: "Verified",
  proposed: "Proposed. It is not recalled until you approve it",
  rejected: "Rejected. It is not recalled",
  superseded: "Superseded. It is no longer recalled",
};

function Source({ of: { source, mine } }: { of: Memory }) {
  if (!/^\/chats\/\w+$/.test(source)) return <>{source || (mine ? "You" : "Someone else")}</>;
  return mine ? <Link to={source}>A chat</Link> : "Someone else's chat";
}

function About({ memory }: { memory: Memory }) {
  const { status, replaces, superseded_by, expires_at, expired } = memory;
  const [occurred, saved] = [memory.occurred_at, memory.created_at].map(moment);
  const proposed = status === "proposed";
  return (
    <>
      <p class="sheet-text" dir="auto">
        {proposed ? visible(memory.text) : memory.text}
      </p>
      {proposed && <MemoryVerdict memory={memory} />}
      <Facts
        values={{
          Status: expired ? "Expired. It is no longer recalled" : STATUSES[status],
          Scope: useScope(memory),
          "Data class": CLASSES[memory.data_class],
          Source: (
            <>
              <Source of={memory} />
              {memory.untrusted && ", after untrusted content"}
            </>
          ),
          Happened: occurred !== saved && occurred,
          Saved: saved,
          [expired ? "Expired" : "Expires"]: expires_at && moment(expires_at),
          Relations: !proposed && memory.relations.length > 0 && <RelationLines of={memory} />,
          Supersedes: !proposed && memory.mine && replaces && <MemoryLink id={replaces} />,
          "Superseded by": superseded_by && <MemoryLink id={superseded_by} />,
        }}
      />
    </>
  );
}

function Uses({ id }: { id: string }) {
  const uses = useList(`/memories/${id}/uses`);
  return (
    <Section title="Uses" hint="When it was recalled for you, and why.">
      <Rows list={uses} empty="It has not been used yet.">
        {({ at, purpose, origin, rules, chat_id, run_id }) => (
          <Row
            key={`${at} ${run_id}`}
            title={purpose}
            facts={[moment(at), `origin: ${origin}`, `rule: ${rules.join(", ")}`]}
          >
            {chat_id && (
              <Link to={`/chats/${chat_id}`} class="button quiet">
                Open the chat
              </Link>
            )}
          </Row>
        )}
      </Rows>
    </Section>
  );
}

export default function MemoryPage({ id }: { id: string }) {
  const loaded = useResource(`/memories/${id}`);
  useEvent(CHATS_CHANGED, loaded.reload);
  if (isMissing(loaded.error)) {
    return (
      <Missing what="memory">
        It may have been forgotten. <Link to="/memory">See all memories</Link>
      </Missing>
    );
  }
  const leave = () => {
    navigate("/memory", { replace: true });
    chatsChanged();
  };
  return (
    <Sheet
      title="A memory"
      back={["/memory", "Memory"]}
      actions={
        loaded.data && (
          <MemoryButtons
            memory={loaded.data}
            class="button"
            onCorrected={(saved) => navigate(`/memory/${saved.id}`)}
            onForgotten={leave}
          />
        )
      }
    >
      <Loaded from={loaded}>
        {(memory) => (
          <>
            <About memory={memory} />
            <Uses id={id} />
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
