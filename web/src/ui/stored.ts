/** The browser's storage can be full or switched off, and the app must work without it. */
export const stored = {
  read<T>(key: string): T | null {
    try {
      return JSON.parse(localStorage.getItem(key) ?? "null");
    } catch {
      return null;
    }
  },
  write(key: string, value: unknown) {
    try {
      if (value === null) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(value));
    } catch {}
  },
  names(): string[] {
    try {
      return Object.keys(localStorage);
    } catch {
      return [];
    }
  },
  clear() {
    try {
      localStorage.clear();
    } catch {}
  },
};
