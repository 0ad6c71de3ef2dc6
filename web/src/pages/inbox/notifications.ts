/** The browser's own notifications, for reminders. */

import type { Item } from "../../types";

const NEWEST_SHOWN = "freehold:notified";

/** Browsers offer notifications only on HTTPS and on localhost. */
export const notificationPermission = () =>
  "Notification" in window && isSecureContext ? Notification.permission : "denied";

/** Show each reminder once, however many tabs are open. Later items have higher ids. */
export function notify(newestFirst: Item[]) {
  if (notificationPermission() !== "granted") return;
  const shown = localStorage.getItem(NEWEST_SHOWN) ?? "";
  const fresh = newestFirst.filter((item) => item.id > shown);
  if (fresh[0]) localStorage.setItem(NEWEST_SHOWN, fresh[0].id);
  for (const { id, report, labels } of fresh) {
    const body = labels.data_class === "local-only" ? "Open Freehold to read it." : (report ?? "");
    try {
      new Notification("Reminder", { body, tag: id }).onclick = () => focus();
    } catch {
      // Phones allow them only from a service worker. The banner still shows.
    }
  }
}
