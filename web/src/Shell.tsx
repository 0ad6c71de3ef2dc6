import { useEffect, useState } from "preact/hooks";
import { AccountPage } from "./AccountPage";
import { post } from "./api";
import { ChatPage, NewChatPage } from "./chat/ChatPage";
import mark from "./mark.svg";
import { Link, navigate, usePath } from "./router";
import type { Account, Chat, Decision, Page, Run, Status } from "./types";
import { Problem } from "./ui/Problem";
import { useAction } from "./ui/useAction";
import { useResource } from "./ui/useResource";

export function Shell({ account }: { account: Account }) {
  const [, section, id] = usePath().split("/");
  const [menuOpen, setMenuOpen] = useState(false);
  const [listed, setListed] = useState(50);
  const chats = useResource<Page<Chat>>(`/chats?limit=${listed}`);
  const waiting = useResource<Page<Run>>("/runs?state=waiting");
  const signOut = useAction(() => post("/sign-out").then(() => location.assign("/")));

  useEffect(() => {
    const close = () => setMenuOpen(false);
    addEventListener("popstate", close);
    return () => removeEventListener("popstate", close);
  }, []);
  const refresh = () => Promise.all([chats.reload(), waiting.reload()]);
  const waits = new Set(waiting.data?.items.map((run) => run.chat_id));
  const unlisted = [...waits].filter((chat) => !chats.data?.items.some(({ id }) => id === chat));

  return (
    <div class="shell" data-menu-open={menuOpen}>
      <header class="bar">
        <img src={mark} alt="" width="24" height="24" />
        <strong>Freehold</strong>
        <button type="button" aria-expanded={menuOpen} onClick={() => setMenuOpen(!menuOpen)}>
          Chats
        </button>
      </header>
      <nav class="sidebar" aria-label="Chats">
        <Link to="/" class="button">
          New chat
        </Link>
        <ul>
          {[...unlisted.map((id) => ({ id, title: "" })), ...(chats.data?.items ?? [])].map(
            (chat) => (
              <li key={chat.id}>
                <Link to={`/chats/${chat.id}`}>
                  <span>{chat.title || "Untitled"}</span>
                  {waits.has(chat.id) && <span class="badge">Waiting</span>}
                </Link>
              </li>
            ),
          )}
          {chats.data?.next && listed < 1000 && (
            <li>
              <button type="button" class="quiet" onClick={() => setListed(listed + 50)}>
                Show more
              </button>
            </li>
          )}
        </ul>
        <Problem text={signOut.error} />
        <footer>
          <Link to="/account">{account.name}</Link>
          <button type="button" class="quiet" onClick={() => signOut.run()}>
            Sign out
          </button>
        </footer>
      </nav>
      <main>
        <Notices />
        {section === "chats" && id && <ChatPage key={id} id={id} onChange={refresh} />}
        {section === "decisions" && id && <DecisionLink id={id} />}
        {section === "account" && <AccountPage />}
        {!section && <NewChatPage />}
      </main>
    </div>
  );
}

function Notices() {
  const { data, reload } = useResource<Status>("/status");
  useEffect(() => {
    if (!data?.starting) return;
    const timer = setInterval(reload, 1000);
    return () => clearInterval(timer);
  }, [data?.starting, reload]);

  return (
    <div class="notices" role="status">
      {data?.download ? (
        <label>
          Downloading {data.download.title}: {Math.round(data.download.done / 1e6)} of{" "}
          {Math.round(data.download.total / 1e6)} MB. Messages will wait for it.
          <progress value={data.download.done} max={data.download.total} />
        </label>
      ) : (
        data?.starting && <p>Getting the model ready. Messages will wait for it.</p>
      )}
      {data?.notices.map((notice) => (
        <p key={notice}>{notice}</p>
      ))}
    </div>
  );
}

function DecisionLink({ id }: { id: string }) {
  const { data, error } = useResource<Decision>(`/decisions/${id}`);
  useEffect(() => {
    if (data) navigate(`/chats/${data.chat_id}`, { replace: true });
  }, [data]);
  return (
    <div class="column">
      <Problem text={error?.message} />
    </div>
  );
}
