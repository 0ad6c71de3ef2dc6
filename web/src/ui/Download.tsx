import type { Progress } from "../types";

const megabytes = (bytes: number) => Math.round(bytes / 1e6).toLocaleString();

export function Download({ of: { title, done, total }, more }: { of: Progress; more?: string }) {
  return (
    <label class="download">
      Downloading {title}
      {total > 0 && `: ${megabytes(done)} of ${megabytes(total)} MB`}. {more}
      <progress {...(total > 0 && { value: done, max: total })} />
    </label>
  );
}
