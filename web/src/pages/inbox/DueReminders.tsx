import { useEffect } from "preact/hooks";
import { CHATS_CHANGED, changeChat } from "../../chat/finding/lists";
import type { Item } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useEvent } from "../../ui/useEvent";
import { useResource } from "../../ui/useResource";
import { moment } from "../parts/format";
import { notify } from "./notifications";
import "./reminders.css";

const POLL_MS = 3000;

function Reminder({ item }: { item: Item }) {
  const dismiss = useAction(() => changeChat(item.chat_id, { unread: false }));
  return (
    <div class="reminder">
      <p>
        <strong>Reminder:</strong> {item.report} <small>{moment(item.created_at)}</small>
      </p>
      <button type="button" disabled={dismiss.busy} onClick={() => dismiss.run()}>
        Dismiss
      </button>
      <Problem text={dismiss.error} />
    </div>
  );
}

/** The reminders that have come due, shown above every page until they are dismissed. */
export function DueReminders() {
  const { data, reload } = useResource("/inbox/reminders");
  useEvent(CHATS_CHANGED, reload);
  // Unlike other polls, this one goes on in a hidden tab, which is when a notification matters.
  useEffect(() => {
    const timer = setInterval(reload, POLL_MS);
    return () => clearInterval(timer);
  }, [reload]);
  useEffect(() => data && notify(data.items), [data]);

  if (!data?.items.length) return null;
  return (
    <div class="reminders" role="alert">
      {data.items.map((item) => (
        <Reminder key={item.id} item={item} />
      ))}
    </div>
  );
}
