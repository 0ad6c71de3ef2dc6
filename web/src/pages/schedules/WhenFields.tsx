import { Choice, Field } from "../../ui/fields";
import { zoneOptions } from "../account/locale";
import { NextTimes } from "./NextTimes";
import { REPEATS, type Timing, WEEKDAYS, whenOf } from "./timing";

export function WhenFields({
  timing,
  onChange,
}: {
  timing: Timing;
  onChange: (timing: Timing) => void;
}) {
  const { repeat } = timing;
  const set = (name: keyof Timing) => (value: string) => onChange({ ...timing, [name]: value });
  const input = (name: keyof Timing, label: string, attributes: object, hint?: string) => (
    <Field key={name} label={label} hint={hint}>
      {(control) => (
        <input
          required
          value={timing[name]}
          onInput={(event) => set(name)(event.currentTarget.value)}
          {...attributes}
          {...control}
        />
      )}
    </Field>
  );
  return (
    <>
      <div class="sheet-pair schedule-when">
        <Choice
          label="How often"
          name="repeat"
          options={Object.entries(REPEATS)}
          initial={repeat}
          onChange={set("repeat")}
        />
        {repeat === "weekly" && (
          <Choice
            label="Day"
            name="weekday"
            options={WEEKDAYS.map((day, at) => [String(at), day])}
            initial={timing.weekday}
            onChange={set("weekday")}
          />
        )}
        {["daily", "weekdays", "weekly"].includes(repeat) &&
          input("time", "Time", { type: "time" })}
        {repeat === "hourly" &&
          input("minute", "Minutes past the hour", { type: "number", min: 0, max: 59 })}
        {repeat === "once" && input("at", "Date and time", { type: "datetime-local" })}
        {repeat === "cron" &&
          input(
            "cron",
            "Cron",
            { placeholder: "30 7 * * 1-5", autocapitalize: "none" },
            "Minute, hour, day, month, weekday.",
          )}
        <Choice
          label="Time zone"
          name="timezone"
          options={zoneOptions(timing.timezone)}
          initial={timing.timezone}
          onChange={set("timezone")}
        />
      </div>
      <NextTimes when={whenOf(timing)} />
    </>
  );
}
