import { Pending } from "../../ui/Pending";
import { useTitle } from "../../ui/useTitle";
import { ChatList } from "./ChatList";
import { dateGroups } from "./dateGroups";
import { useChats } from "./lists";

export default function ArchivePage() {
  const { data, error, more } = useChats("archived=true");
  useTitle("Archive");
  return (
    <div class="column listing">
      <h1>Archive</h1>
      <p class="hint">Archived chats stay out of the sidebar. Search still finds them.</p>
      {!data && <Pending error={error} />}
      {data?.items.length === 0 && <p class="nothing">Nothing is archived.</p>}
      {dateGroups(data?.items ?? []).map(([heading, chats]) => (
        <ChatList key={heading} heading={heading} chats={chats} />
      ))}
      {more && (
        <button type="button" onClick={more}>
          Show more
        </button>
      )}
    </div>
  );
}
