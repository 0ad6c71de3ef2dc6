import { useEffect, useState } from "preact/hooks";
import { get } from "../../api";
import { navigate } from "../../router";
import type { SearchHit } from "../../types";
import { Dialog } from "../../ui/Dialog";
import { Icon, IconButton } from "../../ui/Icon";
import { Pending } from "../../ui/Pending";
import { useLists } from "./lists";

const PAUSE_MS = 150;
const RECENT = 8;
const STEPS: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

function useSearch(query: string) {
  const [found, setFound] = useState<{ query: string; hits?: SearchHit[]; error?: Error }>();
  useEffect(() => {
    if (!query) return;
    let wanted = true;
    const search = () =>
      get(`/chats/search?${new URLSearchParams({ q: query })}`).then(
        ({ items }) => wanted && setFound({ query, hits: items }),
        (error) => wanted && setFound({ query, error }),
      );
    const timer = setTimeout(search, PAUSE_MS);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [query]);
  return found?.query === query ? found : undefined;
}

function marked(text: string, query: string) {
  const words = query.match(/[\p{L}\p{N}]+/gu);
  if (!words) return text;
  return text
    .split(new RegExp(`(${words.join("|")})`, "iu"))
    .map((part, at) => (at % 2 ? <mark key={at}>{part}</mark> : part));
}

export function SearchDialog({ onClose }: { onClose: () => void }) {
  const [typed, setTyped] = useState("");
  const [chosen, setChosen] = useState(0);
  const query = typed.trim();
  const found = useSearch(query);
  const recent = useLists().recent.data?.items.slice(0, RECENT) ?? [];
  const hits = query
    ? found?.hits
    : recent.map(({ id, title }) => ({ chat_id: id, title, run_id: null, snippet: "" }));
  useEffect(() => {
    document.getElementById(`hit-${chosen}`)?.scrollIntoView({ block: "nearest" });
  }, [chosen]);

  const open = ({ chat_id, run_id }: SearchHit) => {
    onClose();
    navigate(`/chats/${chat_id}${run_id ? `?run=${run_id}` : ""}`);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = STEPS[event.key];
    const hit = hits?.[chosen];
    if (!hit || event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) setChosen((chosen + step + hits.length) % hits.length);
    else open(hit);
  };

  return (
    <Dialog title="Search" class="search-dialog" onClose={onClose}>
      <div class="search-box">
        <Icon name="search" />
        <input
          role="combobox"
          aria-label="Search your chats"
          placeholder="Search your chats"
          autocomplete="off"
          aria-controls="hits"
          aria-expanded={Boolean(hits?.length)}
          aria-activedescendant={hits?.[chosen] && `hit-${chosen}`}
          value={typed}
          onKeyDown={onKeyDown}
          onInput={(event) => {
            setTyped(event.currentTarget.value);
            setChosen(0);
          }}
        />
        <IconButton icon="close" label="Close" onClick={onClose} />
      </div>
      <div id="hits" role="listbox" aria-label="Results" hidden={!hits?.length}>
        {hits?.map((hit, at) => (
          <button
            key={`${hit.chat_id} ${hit.run_id}`}
            id={`hit-${at}`}
            type="button"
            role="option"
            tabIndex={-1}
            aria-selected={at === chosen}
            onClick={() => open(hit)}
          >
            <strong class="clipped">{marked(hit.title || "Untitled", query)}</strong>
            {hit.snippet && <span class="hint">{marked(hit.snippet, query)}</span>}
          </button>
        ))}
      </div>
      {!hits && <Pending error={found?.error} />}
      {hits?.length === 0 && (
        <p class="hint" role="status">
          {query
            ? "No chat has those words."
            : "Search covers the titles and the text of all your chats."}
        </p>
      )}
    </Dialog>
  );
}
