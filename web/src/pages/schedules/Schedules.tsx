import { Link } from "../../router";
import type { Schedule } from "../../types";
import { useGrant } from "../../ui/account";
import { useLive } from "../inbox/useLive";
import { Row, Rows } from "../parts/Rows";
import { Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";
import { NewReminder } from "./NewReminder";
import { StatusTag } from "./status";

const isOver = ({ paused, deferred, next_in_words }: Schedule) =>
  !paused && !deferred && !next_in_words.length;

function ScheduleRow({ schedule }: { schedule: Schedule }) {
  const { id, definition, words, next_in_words, file, paused } = schedule;
  return (
    <Row
      title={<Link to={`/schedules/${id}`}>{definition.title}</Link>}
      tags={
        <>
          <StatusTag schedule={schedule} />
          {file && <Tag>From a file</Tag>}
        </>
      }
      facts={[words, definition.reminder ? "Reminder" : (definition.program ?? definition.agent)]}
      below={
        <>
          {schedule.paused_itself && <p class="inbox-error">{paused}</p>}
          {schedule.deferred && <p class="hint">{schedule.deferred}</p>}
          {next_in_words[0] && <p class="hint">Next: {next_in_words[0]}</p>}
        </>
      }
    />
  );
}

export function Schedules() {
  const list = useLive(useList("/schedules"));
  const data = list.data?.toSorted(
    (a, b) =>
      Number(b.paused_itself) - Number(a.paused_itself) || Number(isOver(a)) - Number(isOver(b)),
  );
  return (
    <>
      {useGrant("schedules") && (
        <>
          <NewReminder onSet={list.reload} />
          <div class="inbox-bar">
            <p class="hint">
              A schedule gives an agent a job at set times. You can also ask for either in a chat.
            </p>
            <Link to="/schedules/new" class="button primary">
              New schedule
            </Link>
          </div>
        </>
      )}
      <Rows
        list={{ ...list, data }}
        empty="No schedules yet. A morning digest or a weekly look at the backups makes a good first one."
      >
        {(schedule) => <ScheduleRow key={schedule.id} schedule={schedule} />}
      </Rows>
    </>
  );
}
