import { post, remove } from "../../api";
import { Deferred } from "../../chat/Deferred";
import { chatsChanged } from "../../chat/finding/lists";
import { navigate } from "../../router";
import type { Schedule } from "../../types";
import { Confirm } from "../../ui/DialogButton";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { usePostOnce } from "../parts/usePostOnce";
import { StatusTag } from "./status";

export function Controls({ schedule, onEdit }: { schedule: Schedule; onEdit: () => void }) {
  const { paused, file, definition } = schedule;
  const path = `/schedules/${schedule.id}` as const;
  const postOnce = usePostOnce();
  const { run, busy, error } = useAction((act: () => Promise<unknown>) =>
    act().finally(chatsChanged),
  );
  const button = (label: string, act: () => Promise<unknown>) => (
    <button type="button" aria-disabled={busy} onClick={() => busy || run(act)}>
      {label}
    </button>
  );
  const runNow = async () => {
    const { run_id } = await postOnce(`${path}/run`);
    navigate(`/inbox/${run_id}`);
  };
  const deleteIt = () =>
    remove(path)
      .then(() => navigate("/schedules"))
      .then(chatsChanged);

  return (
    <>
      <div class="sheet-line" role="status">
        <StatusTag schedule={schedule} />
        {schedule.words}
      </div>
      {schedule.paused_itself && (
        <p class="problem">
          <strong>It paused itself.</strong> {paused} Once you resume it, its failures and ratings
          so far no longer count.
        </p>
      )}
      {schedule.deferred && <Deferred reason={schedule.deferred} />}
      <div class="actions">
        {button(paused ? "Resume" : "Pause", () => post(`${path}/${paused ? "resume" : "pause"}`))}
        {schedule.paused_itself && button("Keep it paused", () => post(`${path}/pause`))}
        {button(definition.reminder ? "Remind me now" : "Run now", runNow)}
        {!file && (
          <>
            <button type="button" onClick={onEdit}>
              Edit
            </button>
            <Confirm
              label="Delete"
              title={`Delete ${definition.title}?`}
              class="button"
              onConfirm={deleteIt}
            >
              {definition.reminder
                ? "You will not be reminded of it again."
                : "It will not run again, and its standing approvals end. A run that is working or waiting is stopped, and a failed one cannot be retried. Its reports stay in the inbox."}
            </Confirm>
          </>
        )}
      </div>
      <Problem text={error} />
    </>
  );
}
