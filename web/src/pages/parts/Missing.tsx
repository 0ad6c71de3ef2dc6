import type { ComponentChildren } from "preact";
import type { ApiError } from "../../api";

/** An id that is malformed gets a 422. */
export const isMissing = (error?: ApiError) => error?.status === 404 || error?.status === 422;

export function Missing({ what, children }: { what: string; children: ComponentChildren }) {
  return (
    <div class="empty column">
      <h1>There is no such {what}</h1>
      <p class="hint">{children}</p>
    </div>
  );
}
