export const count = (value: number) => value.toLocaleString();

export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** One call often costs less than a cent. */
export const dollars = (value: number) =>
  `$${value.toLocaleString(undefined, {
    minimumFractionDigits: 2,
    maximumFractionDigits: value < 0.0001 ? 6 : value < 0.1 ? 4 : 2,
  })}`;

export const share = (part: number, whole: number) =>
  `${whole ? Math.round((100 * part) / whole) : 0}%`;

export const day = (time: string) =>
  new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });

export const moment = (time: string) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function bytes(size: number): string {
  if (size < 1024) return plural(size, "byte");
  const power = Math.min(3, Math.floor(Math.log2(size) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${"KMG"[power - 1]}iB`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(ms / 3_600_000)} h ${Math.floor(ms / 60_000) % 60} min`;
}
