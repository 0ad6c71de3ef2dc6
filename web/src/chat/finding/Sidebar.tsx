import { useState } from "preact/hooks";
import { post } from "../../api";
import { Link, navigate } from "../../router";
import { useAccount } from "../../ui/account";
import { FormDialog } from "../../ui/Dialog";
import type { Values } from "../../ui/Form";
import { Icon, IconButton } from "../../ui/Icon";
import { Pending } from "../../ui/Pending";
import { Problem } from "../../ui/Problem";
import { stored } from "../../ui/stored";
import { useAction } from "../../ui/useAction";
import { ChatList } from "./ChatList";
import { dateGroups } from "./dateGroups";
import { chatsChanged, useLists } from "./lists";
import { PageLink, PageLinks } from "./PageLinks";

function Projects() {
  const { projects } = useLists();
  const [adding, setAdding] = useState(false);
  const create = async (values: Values) => {
    const { id } = await post("/projects", { name: values.text("name") });
    chatsChanged();
    navigate(`/projects/${id}`);
  };
  return (
    <section class="chat-list">
      <div class="list-head">
        <h2>Projects</h2>
        <IconButton icon="plus" label="New project" onClick={() => setAdding(true)} />
      </div>
      <ul>
        {projects.data?.items.map(({ id, name }) => (
          <li key={id}>
            <Link to={`/projects/${id}`} class="side-link">
              <Icon name="folder" />
              <span class="clipped">{name}</span>
            </Link>
          </li>
        ))}
      </ul>
      {adding && (
        <FormDialog
          title="New project"
          action="Create"
          onSubmit={create}
          onClose={() => setAdding(false)}
        >
          <p class="hint">A project groups chats, and gives them shared instructions and files.</p>
          <label>
            Name
            <input name="name" autocomplete="off" required />
          </label>
        </FormDialog>
      )}
    </section>
  );
}

export function Sidebar({ onSearch }: { onSearch: () => void }) {
  const account = useAccount();
  const { recent, pinned, decisions } = useLists();
  const signOut = useAction(async () => {
    await post("/sign-out");
    // Drafts must not wait on a shared computer for the next person.
    stored.clear();
    location.assign("/");
  });
  const showMore = (more?: () => void) =>
    more && (
      <button type="button" class="quiet" onClick={more}>
        Show more
      </button>
    );

  return (
    <nav class="sidebar" aria-label="Chats">
      <div>
        <Link to="/" class="side-link">
          <Icon name="edit" />
          New chat
        </Link>
        <button type="button" class="side-link" aria-keyshortcuts="Control+K" onClick={onSearch}>
          <Icon name="search" />
          <span class="clipped">Search</span>
          <kbd>Ctrl K</kbd>
        </button>
        <PageLink to="/decisions" icon="decisions" label="Decisions" waiting={decisions.data} />
      </div>
      <div class="lists">
        <PageLinks />
        <Projects />
        <ChatList heading="Pinned" chats={pinned.data?.items ?? []} />
        {showMore(pinned.more)}
        {dateGroups(recent.data?.items ?? []).map(([heading, chats]) => (
          <ChatList key={heading} heading={heading} chats={chats} />
        ))}
        {showMore(recent.more)}
        {!recent.data && <Pending error={recent.error} />}
        {recent.data?.items.length === 0 && !pinned.data?.items.length && (
          <p class="hint">Your chats will be listed here.</p>
        )}
      </div>
      <Problem text={signOut.error} />
      <footer>
        <Link to="/archive" class="side-link">
          <Icon name="archive" />
          Archive
        </Link>
        {account.admin && (
          <Link to="/admin" class="side-link">
            <Icon name="people" />
            Admin
          </Link>
        )}
        <div class="me">
          <Link to="/account" class="side-link">
            <span class="avatar" aria-hidden="true">
              {[...account.name][0]}
            </span>
            <span class="clipped">{account.name}</span>
          </Link>
          <button type="button" class="quiet" onClick={() => signOut.run()}>
            Sign out
          </button>
        </div>
      </footer>
    </nav>
  );
}
