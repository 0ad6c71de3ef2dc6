import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { newKey, post, put } from "../api";
import { RaiseForm } from "../pages/parts/Raise";
import { Link } from "../router";
import type { Chat, DataClass, Meter } from "../types";
import { useGrant } from "../ui/account";
import { TitledDialog } from "../ui/Dialog";
import { Icon } from "../ui/Icon";
import { lazy } from "../ui/lazy";
import { Pending } from "../ui/Pending";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { useTitle } from "../ui/useTitle";
import { Composer } from "./Composer";
import { ContextMeter } from "./ContextMeter";
import { ChatMenu } from "./finding/ChatMenu";
import { changeChat, chatsChanged, useLists } from "./finding/lists";
import { Pickers } from "./Pickers";
import type { RunActions } from "./RunTools";
import { RunView } from "./RunView";
import type { Send } from "./send";
import { useBlocks } from "./useBlocks";
import { useChat } from "./useChat";
import { useModelLabels } from "./useModelLabels";
import { useReveal } from "./useReveal";

const ProposalCard = lazy(() => import("./learning/ProposalCard"));

function ChatHead({ chat, meter }: { chat: Chat; meter?: Meter }) {
  const project = useLists().projects.data?.items.find(({ id }) => id === chat.project_id);
  return (
    <header class="chat-head">
      {project && (
        <Link to={`/projects/${project.id}`} class="crumb clipped">
          {project.name}
        </Link>
      )}
      {chat.task && (
        <Link to={`/tasks/${chat.id}`} class="button quiet">
          <Icon name="previous" />
          Task
        </Link>
      )}
      <h1>{chat.title || "Untitled"}</h1>
      {chat.archived && <span class="badge">Archived</span>}
      <ContextMeter meter={meter} />
      {useGrant("workspace") && (
        <Link to={`/chats/${chat.id}/workspace`} class="button quiet">
          <Icon name="terminal" />
          <span class="wide-only">Workspace</span>
        </Link>
      )}
      <ChatMenu chat={chat} label="Chat options" />
    </header>
  );
}

/** Asks for older messages well before the reader reaches the top. */
function Earlier({ onWanted }: { onWanted: () => void }) {
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (!button.current) return;
    const watch = { root: button.current.closest(".scroller"), rootMargin: "1500px" };
    const observer = new IntersectionObserver(
      (seen) => seen.at(-1)?.isIntersecting && onWanted(),
      watch,
    );
    observer.observe(button.current);
    return () => observer.disconnect();
  }, []);
  return (
    <button ref={button} type="button" class="quiet" onClick={onWanted}>
      Show earlier messages
    </button>
  );
}

export function ChatPage({ id }: { id: string }) {
  const { chat, error, runs, active, drafts, offline, reload, update, loadEarlier } = useChat(id);
  const scroller = useRef<HTMLDivElement>(null);
  const action = useAction((work: () => Promise<unknown>) => work());
  const [raising, setRaising] = useState<DataClass>();
  const blocks = useBlocks(runs);
  const answerers = useModelLabels(runs);
  useTitle(chat?.title);

  const showNewRun = async () => {
    await reload();
    scroller.current?.scrollTo({ top: 0 });
    chatsChanged();
  };
  const send: Send = async (message, key) => {
    const sent = await post(`/chats/${id}/messages`, message, key);
    showNewRun();
    return { ...sent, chat_id: id };
  };
  // Made once, so that runs which have not changed need not be drawn again.
  const actions = useMemo((): RunActions => {
    const regenerate = (runId: string, text?: string) =>
      post(`/runs/${runId}/regenerate`, { text }, newKey()).then(showNewRun);
    return {
      edit: regenerate,
      regenerate: (runId) => action.run(() => regenerate(runId)),
      retry: (runId) => action.run(() => post(`/runs/${runId}/retry`).then(showNewRun)),
      stop: (runId) => action.run(() => post(`/runs/${runId}/cancel`)),
      switchTo: (runId) => action.run(() => changeChat(id, { head_id: runId })),
      rate: (runId, rating) =>
        action.run(() =>
          put(`/runs/${runId}/rating`, { rating }).then(() => update(runId, { rating })),
        ),
    };
  }, [id]);
  const showEarlier = loadEarlier && (() => action.run(loadEarlier));
  useReveal(runs, showEarlier, actions.switchTo);

  if (error?.status === 404) {
    return (
      <div class="empty column">
        <h1>There is no such chat</h1>
        <p class="hint">
          It may have been deleted. <Link to="/">Start another</Link>
        </p>
      </div>
    );
  }
  return (
    <>
      {chat && <ChatHead chat={chat} meter={runs.findLast((run) => run.context.tokens)?.context} />}
      <div class="scroller" ref={scroller}>
        <div class="column thread" role="log" aria-busy={active?.state === "running"}>
          {!chat && <Pending error={error} />}
          {chat && !chat.head_id && <p class="nothing">Nothing has been said here yet.</p>}
          {showEarlier && <Earlier key={`before-${runs[0]?.id}`} onWanted={showEarlier} />}
          {blocks.map(([number, block]) => (
            <div key={number} class="run-block">
              {block.map((run) => (
                // Siblings share a key, so the branch switcher keeps the focus.
                <RunView
                  key={run.parent_id ?? id}
                  run={run}
                  drafts={run === active ? drafts : undefined}
                  answerer={answerers.get(run.id)}
                  last={run === runs.at(-1)}
                  busy={Boolean(active)}
                  actions={actions}
                />
              ))}
            </div>
          ))}
          {chat?.proposal && (
            <ProposalCard chatId={id} headId={chat.head_id} busy={Boolean(active)} />
          )}
          {offline && (
            <p class="working">
              The connection is lost. The run will carry on when Freehold is back.
            </p>
          )}
        </div>
      </div>
      {action.error && (
        <div class="column composer">
          <Problem text={action.error} />
        </div>
      )}
      {chat && (
        <Composer
          place={id}
          source={{ data_class: chat.labels.data_class, chat_id: id }}
          activeId={active?.id}
          onSend={send}
          onStop={active && (() => actions.stop(active.id))}
        >
          <Pickers
            choices={{ ...chat, data_class: chat.labels.data_class }}
            started
            onChange={(changes) =>
              changes.data_class
                ? setRaising(changes.data_class)
                : action.run(() => changeChat(id, changes))
            }
          />
        </Composer>
      )}
      {raising && (
        <TitledDialog title={`Make this chat ${raising}`} onClose={() => setRaising(undefined)}>
          <RaiseForm
            path={`/chats/${id}`}
            lowest={raising}
            onRaised={chatsChanged}
            close={() => setRaising(undefined)}
            isFixed
          />
        </TitledDialog>
      )}
    </>
  );
}
