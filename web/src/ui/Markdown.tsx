import type { Token } from "marked";
import { useMemo } from "preact/hooks";
import { elements } from "./markdown/elements";
import { parse } from "./markdown/parse";

/** While an answer streams, only its last block changes, and only that one is drawn again. */
function Block({ token, settled }: { token: Token; settled: boolean }) {
  return useMemo(() => <>{elements([token], settled)}</>, [token.raw, settled]);
}

export function Markdown({ text, streaming = false }: { text: string; streaming?: boolean }) {
  const tokens = useMemo(() => parse(text), [text]);
  return (
    <div class="markdown">
      {tokens.map((token, at) => (
        <Block key={at} token={token} settled={!streaming || at < tokens.length - 1} />
      ))}
    </div>
  );
}
