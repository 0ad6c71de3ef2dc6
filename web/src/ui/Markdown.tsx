import DOMPurify from "dompurify";
import { Marked } from "marked";
import { useMemo } from "preact/hooks";

const asText = (text: string) => text.replace(/[&<>"]/g, (c) => `&#${c.charCodeAt(0)};`);

const ALLOWED_TAGS =
  "p br hr h1 h2 h3 h4 h5 h6 em strong del a code pre blockquote ul ol li input table thead tbody tr th td".split(
    " ",
  );
const ALLOWED_ATTR = ["href", "title", "align", "start", "type", "checked", "disabled"];

const marked = new Marked({
  breaks: true,
  // Without these two rules, what looks like HTML is ordinary text.
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    // Loading an image would send its address, and whatever a model put in it, to another host.
    image: ({ href, text }) => `<a href="${asText(href)}">${asText(text || href)}</a>`,
  },
});

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  if (node.tagName !== "A") return;
  node.setAttribute("target", "_blank");
  node.setAttribute("rel", "noopener noreferrer");
});

export function Markdown({ text }: { text: string }) {
  const __html = useMemo(() => {
    const html = marked.parse(text, { async: false });
    return DOMPurify.sanitize(html, { ALLOWED_TAGS, ALLOWED_ATTR });
  }, [text]);
  return <div class="markdown" dangerouslySetInnerHTML={{ __html }} />;
}
