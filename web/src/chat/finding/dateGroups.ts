import type { Chat } from "../../types";

const DAY_MS = 86_400_000;
const midnight = (date: Date) => new Date(date).setHours(0, 0, 0, 0);

function heading(date: Date) {
  // Rounded, since a day is an hour longer or shorter when the clocks change.
  const days = Math.round((midnight(new Date()) - midnight(date)) / DAY_MS);
  if (days < 1) return "Today";
  if (days < 2) return "Yesterday";
  if (days < 8) return "Previous 7 days";
  if (days < 31) return "Previous 30 days";
  return date.toLocaleDateString("en", { month: "long", year: "numeric" });
}

export function dateGroups(chats: Chat[]): [string, Chat[]][] {
  const groups = new Map<string, Chat[]>();
  for (const chat of chats) {
    const name = heading(new Date(chat.updated_at));
    if (!groups.get(name)?.push(chat)) groups.set(name, [chat]);
  }
  return [...groups];
}
