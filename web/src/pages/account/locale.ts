/** The time zone and language that the browser reports, and how an account comes to have them. */

import { useEffect, useState } from "preact/hooks";
import { patch } from "../../api";
import type { Account } from "../../types";

export const browserZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
export const zoneName = (zone: string) => zone.replaceAll("_", " ");

/** Browsers leave UTC out, and know some zones only by another name, so these are added. */
export function zoneOptions(...known: string[]): [string, string][] {
  const zones = new Set([...known, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  return [...zones].sort().map((zone) => [zone, zoneName(zone)]);
}

/**
 * Give an account that lacks them the browser's zone and language. Return false until that has
 * been tried, so that the first message is not read in the wrong zone.
 */
export function useBrowserLocale(account: Account | undefined, reload: () => Promise<unknown>) {
  const [tried, setTried] = useState(false);
  const lacksZone = Boolean(account && !account.timezone);
  const lacksLanguage = Boolean(account && !account.language);
  useEffect(() => {
    if (tried || !(lacksZone || lacksLanguage)) return;
    // They are sent apart, so that one which the server refuses does not hold back the other.
    Promise.allSettled([
      lacksZone && patch("/me", { timezone: browserZone() }),
      lacksLanguage && patch("/me", { language: navigator.language }),
    ])
      .then(reload)
      .then(() => setTried(true));
  }, [tried, lacksZone, lacksLanguage, reload]);
  return tried || !(lacksZone || lacksLanguage);
}
