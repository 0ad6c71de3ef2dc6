import { useEffect } from "preact/hooks";
import { Deferred } from "../../chat/Deferred";
import { DecisionCard } from "../../chat/decisions/DecisionCard";
import { SubagentDecision } from "../../chat/decisions/SubagentDecision";
import { changeChat, chatsChanged } from "../../chat/finding/lists";
import { Link } from "../../router";
import type { Item } from "../../types";
import { Markdown } from "../../ui/Markdown";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useResource } from "../../ui/useResource";
import { ClassTag } from "../parts/DataClass";
import { moment } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { isMissing, Missing } from "../parts/Missing";
import { Section, Sheet } from "../parts/Sheet";
import { Calls } from "./Calls";
import { DeliveryRow } from "./DeliveryRow";
import { Ratings, Retry, Stop } from "./ItemActions";
import { useLive } from "./useLive";
import { isOpen, originOf, StateTag } from "./words";

export function ItemPage({ id }: { id: string }) {
  const loaded = useLive(useResource(`/inbox/${id}`));
  const item = loaded.data;
  const markRead = useAction((chatId: string) => changeChat(chatId, { unread: false }));
  useEffect(() => void (item?.unread && markRead.run(item.chat_id)), [item?.unread]);
  // The badge and the notice must not lag behind the page.
  useEffect(() => void (item?.state === "failed" && chatsChanged()), [item?.state]);

  if (isMissing(loaded.error)) {
    return (
      <Missing what="item">
        It may have been deleted with its chat. <Link to="/inbox">See the inbox</Link>
      </Missing>
    );
  }
  return (
    <Sheet
      title={item?.title || "Inbox"}
      back={["/inbox", "Inbox"]}
      hint={item && [originOf(item), item.agent, moment(item.created_at)].join(" · ")}
    >
      <Loaded from={loaded}>
        {(item) => (
          <>
            <Links item={item} />
            {isOpen(item) ? <OpenItem key={item.run_id} item={item} /> : <Ending item={item} />}
            <Calls evidence={item.evidence} />
            {item.deliveries.length > 0 && (
              <Section title="Deliveries">
                <ul class="sheet-rows">
                  {item.deliveries.map((delivery) => (
                    <DeliveryRow key={delivery.id} delivery={delivery} />
                  ))}
                </ul>
              </Section>
            )}
          </>
        )}
      </Loaded>
    </Sheet>
  );
}

function Links({ item }: { item: Item }) {
  return (
    <div class="sheet-line">
      <span role="status">
        <StateTag item={item} />
      </span>
      <ClassTag of={item.labels.data_class} />
      <Link to={`/chats/${item.chat_id}`}>Full chat</Link>
      <Link to={`/runs/${item.run_id}`}>Timeline</Link>
      {item.way === "schedule" && <Link to={`/schedules/${item.source}`}>Its schedule</Link>}
      {item.way === "alert" && <Link to={`/alerts?investigation=${item.source}`}>Its alerts</Link>}
    </div>
  );
}

function OpenItem({ item }: { item: Item }) {
  const pending = useLive(useResource(`/runs/${item.run_id}`)).data?.pending ?? [];
  return (
    <>
      {item.deferred && <Deferred reason={item.deferred} />}
      {!item.asks && !item.deferred && <p class="working">At work. You can leave this page.</p>}
      {pending.map((decision) =>
        decision.run_id === item.run_id ? (
          <DecisionCard key={decision.id} decision={decision} />
        ) : (
          <SubagentDecision key={decision.id} decision={decision} />
        ),
      )}
      <Stop item={item} />
    </>
  );
}

function Ending({ item }: { item: Item }) {
  const { state, report } = item;
  return (
    <>
      {state === "cancelled" ? item.error && <p>{item.error}</p> : <Problem text={item.error} />}
      {report && (
        <section class="inbox-report" aria-label="Report">
          <Markdown text={report} />
        </section>
      )}
      {state === "silent" && (
        <p>The agent found nothing that you need to hear, so nothing was sent.</p>
      )}
      {state === "idle" && <p>The schedule's check found nothing to do, so no model was asked.</p>}
      {state === "reported" && item.way !== "reminder" && <Ratings item={item} />}
      {state === "failed" && (
        <>
          <Retry item={item} />
          {!item.retry_refusal && (
            <p class="hint">
              A retry carries on from where it failed, and repeats no effect unasked.
            </p>
          )}
        </>
      )}
    </>
  );
}
