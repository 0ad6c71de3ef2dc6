/** Tokens become elements directly. No markup is ever parsed, so none can be smuggled in. */

import type { MarkedToken, Token, Tokens } from "marked";
import { type ComponentChildren, h } from "preact";
import { Link } from "../../router";
import { Code } from "./Code";
import { Diagram } from "./Diagram";
import { Maths } from "./Maths";

type MathsToken = { type: "maths"; raw: string; text: string; display: boolean };

const LIBRARY_FILE = /^\/api\/files\/[\w-]+\/content$/;
const APP_PAGE = /^\/(?:chats|documents|memory|schedules|skills)\/[\w-]+(?:[?#]\S*)?$/;
const SAFE_ADDRESS = /^(?:https?:\/\/|mailto:|\/(?![/\\]))/i;

const decode = (text: string) =>
  text.replace(
    /&#?\w+;/g,
    (entity) => new DOMParser().parseFromString(`<body>${entity}`, "text/html").body.textContent,
  );

function link(href: string, children: ComponentChildren) {
  if (APP_PAGE.test(href)) return <Link to={href}>{children}</Link>;
  if (!SAFE_ADDRESS.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function table({ header, rows }: Tokens.Table) {
  const row = (cells: Tokens.TableCell[]) => (
    <tr>
      {cells.map((cell) =>
        h(cell.header ? "th" : "td", { "data-align": cell.align }, elements(cell.tokens)),
      )}
    </tr>
  );
  return (
    <table tabIndex={0}>
      <thead>{row(header)}</thead>
      <tbody>{rows.map(row)}</tbody>
    </table>
  );
}

function element(token: MarkedToken | MathsToken, settled: boolean): ComponentChildren {
  const inner = () => elements(("tokens" in token && token.tokens) || [], settled);
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{inner()}</p>;
    case "heading":
      // The page's own title is its only first-level heading.
      return h(`h${Math.max(2, token.depth)}`, null, inner());
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, inner());
    case "hr":
    case "br":
      return h(token.type, null);
    case "list": {
      const items = elements(token.items, settled);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "list_item":
      return <li>{inner()}</li>;
    case "checkbox":
      return <input type="checkbox" aria-label="Done" checked={token.checked} disabled />;
    case "table":
      return table(token);
    case "code": {
      const language = token.lang?.split(/\s/)[0]?.toLowerCase() ?? "";
      if (language === "mermaid" && settled) return <Diagram text={token.text} />;
      return <Code text={token.text} language={language} />;
    }
    case "codespan":
      return <code>{token.text}</code>;
    case "maths":
      return <Maths text={token.text} display={token.display} />;
    case "link":
      return link(token.href, inner());
    case "image":
      // Loading an image would send its address, and whatever a model put in it, to another host.
      return link(
        token.href,
        LIBRARY_FILE.test(token.href) ? (
          <img src={token.href} alt={token.text || "Image from the library"} />
        ) : (
          token.text || token.href
        ),
      );
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? inner() : decode(token.text);
    default:
      return token.raw;
  }
}

/** `settled` is false while more text may come. */
export function elements(tokens: Token[], settled = true): ComponentChildren[] {
  return tokens.map((token) => element(token as MarkedToken, settled));
}
