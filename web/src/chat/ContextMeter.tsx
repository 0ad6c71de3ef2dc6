import type { Meter } from "../types";

const number = (value: number) => value.toLocaleString("en");

export function ContextMeter({ meter }: { meter?: Meter }) {
  if (!meter?.tokens) return null;
  const { tokens, window, basis, cached_share } = meter;
  return (
    <span class="meter" title="The latest request's prompt, against the model's whole window">
      <span>
        {number(tokens)} {window ? `of ${number(window)} tokens` : "tokens, window unknown"}
      </span>
      {window && <progress aria-label="Context used" value={tokens} max={window} />}
      <span>
        {basis}
        {cached_share !== null && `, ${Math.floor(cached_share * 100)}% cached`}
      </span>
    </span>
  );
}
