import { useEffect, useRef } from "preact/hooks";
import { post, remove } from "../api";
import { navigate } from "../router";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { Composer } from "./Composer";
import { ContextMeter } from "./ContextMeter";
import { RunView } from "./RunView";
import { useChat } from "./useChat";

export function NewChatPage() {
  const send = async (text: string, key: string) => {
    const { id } = await post<{ id: string }>("/chats", {}, `chat-${key}`);
    await post(`/chats/${id}/messages`, { text }, key);
    navigate(`/chats/${id}`);
  };
  useEffect(() => {
    document.title = "Freehold";
  }, []);
  return (
    <>
      <div class="empty column">
        <h1>What shall we work on?</h1>
        <p class="hint">
          Each chat has its own workspace, where Freehold can write files and run commands. It asks
          before anything reaches outside.
        </p>
      </div>
      <Composer onSend={send} />
    </>
  );
}

export function ChatPage({ id, onChange }: { id: string; onChange: () => Promise<unknown> }) {
  const chat = useChat(id);
  const { active } = chat;
  const scroller = useRef<HTMLDivElement>(null);
  const action = useAction((work: () => Promise<unknown>) => work());

  useEffect(() => {
    document.title = chat.title || "Freehold";
    onChange();
  }, [chat.title, active?.state === "waiting"]);

  const send = async (text: string, key: string) => {
    await post(`/chats/${id}/messages`, { text }, key);
    await chat.reload();
    scroller.current?.scrollTo({ top: 0 });
    onChange();
  };
  const deleteChat = async () => {
    if (!confirm("Delete this chat and its workspace? This cannot be undone.")) return;
    await remove(`/chats/${id}`);
    navigate("/");
    onChange();
  };

  return (
    <>
      {chat.title !== undefined && (
        <header class="chat-head">
          <h1>{chat.title || "Untitled"}</h1>
          <ContextMeter meter={chat.runs.findLast((run) => run.context.tokens)?.context} />
          <button type="button" class="quiet" onClick={() => action.run(deleteChat)}>
            Delete
          </button>
        </header>
      )}
      <div class="scroller" ref={scroller}>
        <div class="column thread" role="log" aria-busy={active?.state === "running"}>
          {chat.loadEarlier && (
            <button type="button" onClick={() => chat.loadEarlier && action.run(chat.loadEarlier)}>
              Show earlier messages
            </button>
          )}
          {chat.runs.map((run) => (
            <RunView
              key={run.id}
              run={run}
              drafts={run === active ? chat.drafts : undefined}
              onRetry={
                run === chat.runs.at(-1)
                  ? () => action.run(() => post(`/runs/${run.id}/retry`).then(chat.reload))
                  : undefined
              }
            />
          ))}
          {chat.offline ? (
            <p class="working">
              The connection is lost. The run will carry on when Freehold is back.
            </p>
          ) : (
            <Problem text={action.error || chat.error?.message} />
          )}
        </div>
      </div>
      {chat.error?.status !== 404 && (
        <Composer
          onSend={send}
          onStop={active && (() => action.run(() => post(`/runs/${active.id}/cancel`)))}
        />
      )}
    </>
  );
}
