import { Link } from "../../router";
import type { Chat } from "../../types";
import { ChatMenu } from "./ChatMenu";

export function ChatList({ heading, chats }: { heading: string; chats: Chat[] }) {
  if (!chats.length) return null;
  return (
    <section class="chat-list">
      <h2>{heading}</h2>
      <ul>
        {chats.map((chat) => (
          <li key={chat.id} data-unread={chat.unread}>
            <Link to={`/chats/${chat.id}`} class="side-link">
              <span class="clipped">{chat.title || "Untitled"}</span>
              {chat.waiting ? (
                <span class="badge">Waiting</span>
              ) : (
                chat.unread && <span class="dot" role="img" aria-label="Unread" />
              )}
            </Link>
            <ChatMenu chat={chat} label={`Options for ${chat.title || "Untitled"}`} />
          </li>
        ))}
      </ul>
    </section>
  );
}
