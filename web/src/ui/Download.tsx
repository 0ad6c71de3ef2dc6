import type { Progress } from "../types";

const megabytes = (bytes: number) => Math.round(bytes / 1e6).toLocaleString();

export function Download({ of, more }: { of: Progress; more?: string }) {
  const { title, done, total, converting } = of;
  return (
    <label class="download">
      {converting ? "Converting" : "Downloading"} {title}
      {total > 0 && `: ${megabytes(done)} of ${megabytes(total)} MB`}. {more}
      <progress {...(total > 0 && { value: done, max: total })} />
    </label>
  );
}
