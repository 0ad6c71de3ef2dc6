import { useState } from "preact/hooks";
import type { Preferences } from "../types";
import { stored } from "./stored";
import { useEvent } from "./useEvent";

const THEME_CHANGED = "freehold:theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const announce = () => dispatchEvent(new Event(THEME_CHANGED));
systemIsDark.addEventListener("change", announce);

export function applyTheme(theme: Preferences["theme"]) {
  document.documentElement.dataset.theme = theme;
  stored.write("theme", theme);
  announce();
}

/** The account arrives after the first paint, which would flash in the wrong colours. */
export const restoreTheme = () => applyTheme(stored.read("theme") ?? "system");

function isDark() {
  const { theme } = document.documentElement.dataset;
  return theme === "system" ? systemIsDark.matches : theme === "dark";
}

export function useDark() {
  const [dark, setDark] = useState(isDark);
  useEvent(THEME_CHANGED, () => setDark(isDark()));
  return dark;
}
