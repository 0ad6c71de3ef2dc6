import { post, put } from "../../api";
import { changeChat, chatsChanged } from "../../chat/finding/lists";
import type { Item, Rating } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { usePostOnce } from "../parts/usePostOnce";
import { RATINGS } from "./words";

/** Pressing the chosen one again takes the rating back. */
export function Ratings({ item }: { item: Item }) {
  const { run, error } = useAction(async (rating: Rating) => {
    await put(`/inbox/${item.id}/rating`, { rating: rating === item.rating ? null : rating });
    await changeChat(item.chat_id, { unread: false });
  });
  return (
    <>
      <fieldset class="inbox-buttons" aria-label={`Rate ${item.title}`}>
        {(Object.keys(RATINGS) as Rating[]).map((rating) => (
          <button
            key={rating}
            type="button"
            aria-pressed={rating === item.rating}
            onClick={() => run(rating)}
          >
            {RATINGS[rating]}
          </button>
        ))}
      </fieldset>
      <Problem text={error} />
    </>
  );
}

export function Retry({ item }: { item: Item }) {
  const postOnce = usePostOnce();
  const { run, busy, error } = useAction((send: () => Promise<unknown>) =>
    send().then(chatsChanged),
  );
  const retry = () => postOnce(`/inbox/${item.id}/retry`);
  const dismiss = () => post(`/inbox/${item.id}/dismiss`);
  return (
    <>
      <fieldset class="inbox-buttons" aria-label={`Deal with ${item.title}`}>
        {!item.retry_refusal && (
          <button type="button" disabled={busy} onClick={() => run(retry)}>
            Retry
          </button>
        )}
        {item.state === "failed" && !item.dismissed && (
          <button type="button" disabled={busy} onClick={() => run(dismiss)}>
            Dismiss
          </button>
        )}
      </fieldset>
      {item.retry_refusal && <p class="hint">{item.retry_refusal}</p>}
      <Problem text={error} />
    </>
  );
}

export function Stop({ item }: { item: Item }) {
  const { run, busy, error } = useAction(() =>
    post(`/runs/${item.run_id}/cancel`).then(chatsChanged),
  );
  return (
    <>
      <div class="inbox-buttons">
        <button type="button" disabled={busy} onClick={() => run()}>
          Stop
        </button>
      </div>
      <Problem text={error} />
    </>
  );
}
