import { visible } from "../../chat/Arguments";
import type { Check, Schedule } from "../../types";
import { CLASSES } from "../parts/DataClass";
import { Facts } from "../parts/Facts";
import { plural } from "../parts/format";
import { Times } from "./NextTimes";

function CheckInWords({ check: { tool, arguments: given, contains, lacks } }: { check: Check }) {
  const condition = contains ? `contains “${contains}”` : lacks ? `lacks “${lacks}”` : "changes";
  return (
    <>
      The model is asked when the result of{" "}
      <code>{visible(`${tool} ${JSON.stringify(given)}`)}</code> {condition}.
    </>
  );
}

export function Terms({ schedule }: { schedule: Schedule }) {
  const { next_in_words, failures, skipped, file } = schedule;
  const { text, agent, program, outputs, check, data_class, rules } = schedule.definition;
  return (
    <>
      <p class="sheet-text">{visible(text)}</p>
      <Facts
        values={{
          Next: next_in_words.length > 0 && <Times words={next_in_words} />,
          Agent: !schedule.definition.reminder && agent,
          Program: program,
          "Reports to": outputs ? outputs.join(", ") || "Only the inbox" : "Your usual outputs",
          Check: check && <CheckInWords check={check} />,
          "Data class": CLASSES[data_class],
          Rules: rules && <pre class="sheet-text">{rules}</pre>,
          Failed: failures > 0 && `${plural(failures, "time")} in a row`,
          Skipped: skipped > 0 && `${plural(skipped, "time")}, while an earlier run was under way`,
          File: file && (
            <>
              <code>schedules/{file}</code> in Freehold's home. Change or delete it there.
            </>
          ),
        }}
      />
    </>
  );
}
