/** Between a schedule's cron and the plainer choices of its form. */

import type { When } from "../../types";

export const REPEATS = {
  daily: "Every day",
  weekdays: "Monday to Friday",
  weekly: "Once a week",
  hourly: "Every hour",
  once: "Only once",
  cron: "By a cron expression",
};

/** In cron's order. */
export const WEEKDAYS = [
  "Sunday",
  "Monday",
  "Tuesday",
  "Wednesday",
  "Thursday",
  "Friday",
  "Saturday",
];

export interface Timing {
  repeat: keyof typeof REPEATS;
  time: string;
  weekday: string;
  minute: string;
  at: string;
  cron: string;
  timezone: string;
}

const USUAL = {
  repeat: "daily",
  time: "08:00",
  weekday: "1",
  minute: "0",
  at: "",
  cron: "",
} as const;

/** What the zone's clocks show, as a field for a date and a time takes it. */
function wallClock(at: string, timeZone: string) {
  const hasOffset = /(Z|[+-]\d\d:\d\d)$/.test(at);
  const local = hasOffset ? new Date(at).toLocaleString("sv-SE", { timeZone }) : at;
  return local.replace(" ", "T").slice(0, 16);
}

export function timingOf({ cron, at, ...when }: When): Timing {
  const timezone = when.timezone as string; // The server gives every saved schedule one.
  const timing = { ...USUAL, timezone, cron: cron ?? "" };
  if (at) return { ...timing, repeat: "once", at: wallClock(at, timezone) };
  if (!cron) return timing;
  const [, minute, hour, days] = /^(\d\d?) (\d\d?|\*) \* \* (\*|1-5|[0-6])$/.exec(cron) ?? [];
  if (!minute || !hour || !days || (hour === "*" && days !== "*"))
    return { ...timing, repeat: "cron" };
  if (hour === "*") return { ...timing, repeat: "hourly", minute };
  const time = `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  if (days === "*") return { ...timing, time };
  if (days === "1-5") return { ...timing, repeat: "weekdays", time };
  return { ...timing, repeat: "weekly", time, weekday: days };
}

/** Null while a field that it needs is empty. */
export function whenOf({ repeat, time, weekday, minute, at, cron, timezone }: Timing): When | null {
  if (repeat === "once") return at ? { at, timezone } : null;
  if (repeat === "cron") return cron.trim() ? { cron, timezone } : null;
  if (repeat === "hourly") return minute ? { cron: `${Number(minute)} * * * *`, timezone } : null;
  const [hours, minutes] = time.split(":").map(Number);
  const days = { daily: "*", weekdays: "1-5", weekly: weekday }[repeat];
  return time ? { cron: `${minutes} ${hours} * * ${days}`, timezone } : null;
}
