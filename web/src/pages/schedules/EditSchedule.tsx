import { useState } from "preact/hooks";
import { ApiError, get, put } from "../../api";
import type { Definition, Schedule } from "../../types";
import { Section, Sheet } from "../parts/Sheet";
import { ScheduleForm } from "./ScheduleForm";
import { Terms } from "./Terms";

export function EditSchedule(props: {
  schedule: Schedule;
  reload: () => Promise<unknown>;
  onDone: () => void;
}) {
  // The page goes on loading the schedule, but the form stays with the version that it began from.
  const [opened, setOpened] = useState(props.schedule);
  // Someone else's version, once it has been shown. Only then may a save replace it.
  const [newer, setNewer] = useState<Schedule>();
  const path = `/schedules/${opened.id}` as const;

  const save = async (changed: Definition) => {
    try {
      await put(path, { ...changed, base: (newer ?? opened).digest });
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) setNewer(await get(path));
      throw error;
    }
    await props.reload();
    props.onDone();
  };
  const startAgain = (from: Schedule) => {
    setOpened(from);
    setNewer(undefined);
  };

  return (
    <Sheet
      title={`Edit ${opened.definition.title}`}
      hint={
        opened.definition.reminder
          ? undefined
          : "Changing the job, the agent, the check or the program ends this schedule's standing approvals."
      }
    >
      <ScheduleForm
        key={opened.digest}
        initial={opened.definition}
        action={newer ? "Replace it with mine" : "Save"}
        onSubmit={save}
        onCancel={props.onDone}
      />
      {newer && (
        <Section title="The newer version" hint={`${newer.definition.title} · ${newer.words}`}>
          <Terms schedule={newer} />
          <div class="actions">
            <button type="button" onClick={() => startAgain(newer)}>
              Discard mine and edit this one
            </button>
          </div>
        </Section>
      )}
    </Sheet>
  );
}
