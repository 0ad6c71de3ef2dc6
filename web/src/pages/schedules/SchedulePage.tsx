import { useState } from "preact/hooks";
import { Link, navigate } from "../../router";
import type { Definition } from "../../types";
import { useAccount } from "../../ui/account";
import { useResource } from "../../ui/useResource";
import { browserZone } from "../account/locale";
import { ItemRows } from "../inbox/ItemRows";
import { useLive } from "../inbox/useLive";
import { Loaded } from "../parts/Loaded";
import { isMissing, Missing } from "../parts/Missing";
import { Section, Sheet } from "../parts/Sheet";
import { usePostOnce } from "../parts/usePostOnce";
import { Controls } from "./Controls";
import { EditSchedule } from "./EditSchedule";
import { blank, ScheduleForm } from "./ScheduleForm";
import "./schedules.css";
import { Terms } from "./Terms";
import { UsefulnessPlot } from "./UsefulnessPlot";

export function NewSchedulePage() {
  const postOnce = usePostOnce();
  const { timezone } = useAccount();
  const create = async (definition: Definition) => {
    const { id } = await postOnce("/schedules", definition);
    navigate(`/schedules/${id}`, { replace: true });
  };
  return (
    <Sheet title="New schedule" back={["/schedules", "Schedules"]}>
      <ScheduleForm
        initial={blank(timezone ?? browserZone())}
        action="Create schedule"
        onSubmit={create}
        onCancel={() => navigate("/schedules")}
      />
    </Sheet>
  );
}

export function SchedulePage({ id }: { id: string }) {
  const loaded = useLive(useResource(`/schedules/${id}`));
  const definition = loaded.data?.definition;
  const [editing, setEditing] = useState(false);

  if (editing && loaded.data) {
    return (
      <EditSchedule
        schedule={loaded.data}
        reload={loaded.reload}
        onDone={() => setEditing(false)}
      />
    );
  }
  if (isMissing(loaded.error)) {
    return (
      <Missing what="schedule">
        It may have been deleted. <Link to="/schedules">See all schedules</Link>
      </Missing>
    );
  }
  return (
    <Sheet title={definition?.title ?? "Schedule"} back={["/schedules", "Schedules"]}>
      <Loaded from={loaded}>
        {(schedule) => (
          <>
            <Controls schedule={schedule} onEdit={() => setEditing(true)} />
            <Terms schedule={schedule} />
            {!schedule.definition.reminder && <UsefulnessPlot id={id} />}
            <Section title={schedule.definition.reminder ? "Delivered" : "Recent runs"}>
              <ItemRows
                query={`source=${id}`}
                empty={
                  schedule.definition.reminder ? "It has not been due yet." : "It has not run yet."
                }
              />
            </Section>
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
