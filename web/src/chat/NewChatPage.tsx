import { newKey, post } from "../api";
import mark from "../mark.svg";
import { Link, navigate, useQuery } from "../router";
import { useAccount } from "../ui/account";
import { lazy } from "../ui/lazy";
import { Composer } from "./Composer";
import { chatsChanged, useLists } from "./finding/lists";
import { type Choices, Pickers } from "./Pickers";
import type { Send } from "./send";
import { usePicks } from "./useDraft";

const FirstChat = lazy(() => import("../pages/models/FirstChat"));

export function NewChatPage() {
  const { preferences, grants, admin } = useAccount();
  const { projects, options, recent, pinned } = useLists();
  const project_id = useQuery("project");
  const project = projects.data?.items.find(({ id }) => id === project_id);
  const place = `new:${project_id ?? ""}`;
  const [{ picked, key: picksKey }, storePicks] = usePicks<Choices>(place);
  // A preferred model may since have been removed.
  const withdrawn = options.data?.models.every(({ name }) => name !== preferences.model);
  const choices: Choices = {
    agent: "supervisor",
    model: withdrawn ? null : preferences.model,
    data_class: "private",
    memory: "write",
    thinking: null,
    ...picked,
  };
  // A recording or a file is sent before there is a chat to take its agent's class.
  const agent = options.data?.agents.find(({ name }) => name === choices.agent);
  const data_class = agent?.data_class === "local-only" ? agent.data_class : choices.data_class;
  // The server refuses a key that comes again with other choices.
  const attempt = `${picksKey}-${encodeURIComponent(choices.model ?? "").slice(0, 80)}`;

  const send: Send = async (message, key) => {
    storePicks((now) => now);
    const { id } = await post("/chats", { ...choices, project_id }, `chat-${attempt}`);
    const sent = await post(`/chats/${id}/messages`, message, `${attempt}-${key}`);
    storePicks(() => null);
    navigate(`/chats/${id}`);
    chatsChanged();
    return { ...sent, chat_id: id };
  };
  const isFirst =
    admin && !project_id && [recent, pinned].every((list) => list.data?.items.length === 0);
  return (
    <>
      <div class="empty column">
        <img src={mark} alt="" width="44" height="44" />
        <h1>What shall we work on?</h1>
        {project ? (
          <p class="hint">
            This chat will be in <Link to={`/projects/${project.id}`}>{project.name}</Link>, and
            will use its instructions and files.
          </p>
        ) : (
          grants.includes("workspace") && (
            <p class="hint">
              Each chat has its own workspace, where Freehold can write files and run commands. It
              asks before anything reaches outside.
            </p>
          )
        )}
        {isFirst && <FirstChat onAsk={(text) => send({ text, files: [] }, newKey())} />}
      </div>
      <Composer
        key={project_id}
        place={place}
        source={{ data_class, project_id: project_id ?? undefined }}
        onSend={send}
      >
        <Pickers
          choices={choices}
          onChange={(changes) =>
            storePicks(() => ({ picked: { ...picked, ...changes }, key: newKey() }))
          }
        />
      </Composer>
    </>
  );
}
