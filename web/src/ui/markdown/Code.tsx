import { useMemo } from "preact/hooks";
import { CopyButton } from "../CopyButton";
import { useModule } from "./useModule";

const LONGEST_HIGHLIGHTED = 50_000;
const load = () => import("highlight.js/lib/common");

export function Code({ text, language }: { text: string; language: string }) {
  const highlighter = useModule(language ? load : null)?.default;
  const __html = useMemo(() => {
    if (!highlighter?.getLanguage(language) || text.length > LONGEST_HIGHLIGHTED) return;
    // The highlighter escapes the text, and adds only its own spans.
    return highlighter.highlight(text, { language, ignoreIllegals: true }).value;
  }, [highlighter, text, language]);
  return (
    <div class="code">
      <div class="code-head">
        <span>{language}</span>
        <CopyButton text={text} label="Copy code" />
      </div>
      <pre tabIndex={0}>
        {__html ? (
          <code key="coloured" dangerouslySetInnerHTML={{ __html }} />
        ) : (
          <code>{text}</code>
        )}
      </pre>
    </div>
  );
}
