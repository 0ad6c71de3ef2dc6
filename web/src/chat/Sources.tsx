import { Link } from "../router";
import type { Message } from "../types";
import { visible } from "./Arguments";

/** What the ledger says was fetched or found in documents, whatever the answer says. */
export function Sources({ message: { sources = [] } }: { message: Message }) {
  if (!sources.length) return null;
  return (
    <ul class="sources hint" aria-label="Sources">
      {sources.map(({ url, title, read }) => (
        <li key={url} class="clipped">
          {read ? "Read: " : <strong>Named, but not fetched here: </strong>}
          {url.startsWith("/documents/") ? (
            <Link to={url}>{visible(title)}</Link>
          ) : (
            <a href={url} title={url} target="_blank" rel="noopener noreferrer">
              {visible(title || url)}
            </a>
          )}
        </li>
      ))}
    </ul>
  );
}
