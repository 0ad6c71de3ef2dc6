import { useState } from "preact/hooks";
import { patch, remove } from "../../api";
import { navigate } from "../../router";
import type { Chat } from "../../types";
import { useAccount } from "../../ui/account";
import { FormDialog, TitledDialog } from "../../ui/Dialog";
import { Menu } from "../../ui/Menu";
import { Problem } from "../../ui/Problem";
import { LearnDialog } from "../learning/LearnDialog";
import { forgetDraft } from "../useDraft";
import { changeChat, chatsChanged, useLists } from "./lists";

type Asking = "rename" | "move" | "learn" | "delete" | { changes: Partial<Chat>; error: string };

export function ChatMenu({ chat, label }: { chat: Chat; label: string }) {
  const [asking, setAsking] = useState<Asking>();
  const [renamed, setRenamed] = useState<[string, string][]>([]);
  const account = useAccount();
  const projects = useLists().projects.data?.items ?? [];
  const teaches = account.grants.includes("skills") && chat.head_id && !chat.task && !chat.proposal;
  const onClose = () => setAsking(undefined);
  const leave = () => location.pathname.startsWith(`/chats/${chat.id}`) && navigate("/");
  const change = (changes: Partial<Chat>) =>
    changeChat(chat.id, changes).catch((error) => setAsking({ changes, error: error.message }));
  const markUnread = () => {
    // An open chat would be marked as read again at once.
    leave();
    change({ unread: true });
  };
  const move = async (project_id: string | null) => {
    const moved = await patch(`/chats/${chat.id}`, {
      project_id,
    });
    setRenamed(Object.entries(moved.renamed ?? {}));
    if (!moved.renamed) chatsChanged();
  };
  // The list may drop this menu once it learns of the move, so it learns only now.
  const closeRenamed = () => {
    setRenamed([]);
    chatsChanged();
  };
  const erase = async () => {
    await remove(`/chats/${chat.id}`);
    for (const place of [chat.id, `task:${chat.id}`]) forgetDraft(account.id, place);
    leave();
    chatsChanged();
  };
  const item = (text: string, onClick: () => unknown) => (
    <button type="button" role="menuitem" onClick={onClick}>
      {text}
    </button>
  );
  const download = (text: string, format: string) => (
    <a role="menuitem" href={`/api/chats/${chat.id}/export?format=${format}`} download>
      {text}
    </a>
  );

  return (
    <>
      <Menu label={label}>
        {item("Rename", () => setAsking("rename"))}
        {item(chat.pinned ? "Unpin" : "Pin", () => change({ pinned: !chat.pinned }))}
        {chat.unread
          ? item("Mark as read", () => change({ unread: false }))
          : item("Mark as unread", markUnread)}
        {projects.length > 0 && !chat.task && item("Move to project", () => setAsking("move"))}
        {teaches && item("Learn a skill from this chat", () => setAsking("learn"))}
        {download("Export as Markdown", "markdown")}
        {download("Export as JSON", "json")}
        {item(chat.archived ? "Restore" : "Archive", () => change({ archived: !chat.archived }))}
        {item("Delete", () => setAsking("delete"))}
      </Menu>
      {asking === "learn" && <LearnDialog chatId={chat.id} onClose={onClose} />}
      {asking === "rename" && (
        <FormDialog
          title="Rename chat"
          action="Rename"
          onClose={onClose}
          onSubmit={(values) => changeChat(chat.id, { title: values.text("title") })}
        >
          <label>
            Title
            <input name="title" defaultValue={chat.title} autocomplete="off" required />
          </label>
        </FormDialog>
      )}
      {asking === "move" && (
        <FormDialog
          title="Move chat"
          action="Move"
          onClose={onClose}
          onSubmit={(values) => move(values.text("project") || null)}
        >
          <label>
            Project
            <select name="project">
              <option value="">No project</option>
              {projects.map(({ id, name }) => (
                <option key={id} value={id} selected={id === chat.project_id}>
                  {name}
                </option>
              ))}
            </select>
          </label>
          <p class="hint">
            The chat takes its files along. A project that it leaves keeps a copy of them. A project
            that it joins takes on its data class, if that is higher.
          </p>
        </FormDialog>
      )}
      {renamed.length > 0 && (
        <TitledDialog title="Some files have new names" onClose={closeRenamed}>
          <p>Files of a project cannot share a name. The assistant is told of the new names.</p>
          <ul>
            {renamed.map(([old, now]) => (
              <li key={old}>
                {old} is now {now}
              </li>
            ))}
          </ul>
        </TitledDialog>
      )}
      {asking === "delete" && (
        <FormDialog
          title="Delete this chat?"
          action="Delete"
          danger
          onClose={onClose}
          onSubmit={erase}
        >
          <p>
            “{chat.title || "Untitled"}” will be erased, with all its branches and its own
            workspace. This cannot be undone. Memories, reminders and files in the library stay.
          </p>
          {chat.project_id && !chat.proposal && (
            <p>Its files stay in its project, until that is deleted.</p>
          )}
          {chat.task && <p>Its task is erased too, with the diff and the evidence.</p>}
        </FormDialog>
      )}
      {typeof asking === "object" && (
        <FormDialog
          title="The chat was not changed"
          action="Try again"
          onClose={onClose}
          onSubmit={() => changeChat(chat.id, asking.changes)}
        >
          <Problem text={asking.error} />
        </FormDialog>
      )}
    </>
  );
}
