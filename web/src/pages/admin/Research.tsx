import { put } from "../../api";
import { Link } from "../../router";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useResource } from "../../ui/useResource";
import { Loaded } from "../parts/Loaded";
import { Section } from "../parts/Sheet";

const WORDS = {
  searxng: "Searches go through SearXNG.",
  tool: "Searches go through a tool server.",
  duckduckgo: "Searches go to DuckDuckGo.",
};

export function Research() {
  const searching = useResource("/admin/research");
  const { run, busy, error } = useAction((keyless: boolean) =>
    put("/admin/research", { keyless }).then(searching.reload),
  );
  return (
    <Section title="Web search" hint="For everyone who has the grant research.">
      <Loaded from={searching}>
        {({ provider }) => (
          <>
            <p role="status">{provider ? WORDS[provider] : "Web search is off."}</p>
            {(!provider || provider === "duckduckgo") && (
              <>
                <p class="hint">
                  DuckDuckGo needs no key or account. It sees each query and this machine's address,
                  and refuses searches after many. Nothing of a local-only chat is ever sent.
                </p>
                <div class="actions">
                  <button type="button" aria-disabled={busy} onClick={() => busy || run(!provider)}>
                    {provider ? "Switch it off" : "Search with DuckDuckGo"}
                  </button>
                </div>
              </>
            )}
            <p class="hint">
              <Link to="/admin/settings/research">Choose a search server of your own</Link>
            </p>
          </>
        )}
      </Loaded>
      <Problem text={error} />
    </Section>
  );
}
