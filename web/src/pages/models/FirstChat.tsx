import { useCallback } from "preact/hooks";
import { post } from "../../api";
import { useLists } from "../../chat/finding/lists";
import { HOST_CHANGED } from "../../Notices";
import { Link } from "../../router";
import type { ModelServer } from "../../types";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useEvent } from "../../ui/useEvent";
import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { plural } from "../parts/format";
import { useList } from "../parts/useList";
import "./models.css";
import { AddServer } from "./NewServer";
import { PullButton, PullRows } from "./Pulls";
import { changeHost, modelsChanged, useChange } from "./useChange";

const QUESTIONS = [
  "What can you help me with?",
  "Suggest three quick dinners for this week.",
  "Explain in a few lines why the sky is blue.",
];
/** Ollama's name for the model that Freehold would download for itself. */
const SUGGESTION = "qwen3.5:4b";

/** Takes an admin who has no chat yet from what Freehold found at its start to a first answer. */
export default function FirstChat({ onAsk }: { onAsk: (text: string) => Promise<unknown> }) {
  const { options } = useLists();
  const servers = useList("/admin/model-servers");
  const models = useList("/models");
  const reload = useCallback(
    () => Promise.all([servers.reload(), models.reload(), options.reload()]),
    [servers.reload, models.reload, options.reload],
  );
  useEvent(HOST_CHANGED, reload);
  const ask = useAction(onAsk);
  const { button, problem } = useChange("the first chat");
  const host = useResource("/admin/host");

  const model = models.data?.find((one) => one.default);
  const own = servers.data?.filter(({ location }) => location === "local") ?? [];
  const weights = host.data?.artifacts.find(({ name }) => name === model?.profile?.artifact);
  const isUnfetched = model?.profile?.state === "stopped" && !weights?.downloaded;
  const needsModel = !model || (isUnfetched && own.length > 0);
  const isSettled = !needsModel && (model.profile?.state ?? "running") === "running";
  usePoll(reload, { wanted: !isSettled });
  if (!servers.data || !models.data || !host.data) return null;

  return (
    <section class="first-chat" aria-label="Getting started">
      {needsModel ? (
        <>
          <p>{withoutModel(own[0])}</p>
          <div class="actions">
            <PullButton servers={own} suggestion={SUGGESTION} primary />
            <AddServer />
            {model && button("Use the built-in model", () => post(`/models/${model.name}/acquire`))}
          </div>
        </>
      ) : model.server ? (
        <Found server={own.find(({ name }) => name === model.server)} name={model.name} />
      ) : (
        model.profile &&
        !isSettled && (
          <>
            <p>
              {model.profile.state === "failed"
                ? "The built-in model could not be started."
                : `Freehold ${model.profile.download ? "is downloading" : "runs"} a model of its own, ${model.profile.title}. You can ask already.`}{" "}
              If you have a model server or a provider's key, you can use that too.
            </p>
            <div class="actions">
              <AddServer />
            </div>
          </>
        )
      )}
      {problem}
      <PullRows />
      {!needsModel && (
        <div class="first-chat-questions">
          {QUESTIONS.map((text) => (
            <button
              key={text}
              type="button"
              aria-disabled={ask.busy}
              onClick={() => ask.busy || ask.run(text)}
            >
              {text}
            </button>
          ))}
        </div>
      )}
      <Problem text={ask.error} />
    </section>
  );
}

function withoutModel(server?: ModelServer) {
  if (!server) return "There is no model yet.";
  if (server.problem) return `${server.name} does not answer. ${server.problem}`;
  return `Freehold found ${server.name}, but it has no model for chats yet.`;
}

function Found({ server, name }: { server?: ModelServer; name: string }) {
  const { run, error } = useAction((chosen: string) =>
    changeHost({ default_model: chosen }).then(modelsChanged),
  );
  if (!server) return null;
  const usable = server.models.filter((one) => one.location === "local" && !one.hidden);
  return (
    <>
      <p>
        Freehold found <Link to="/admin/models">{server.name}</Link>, with{" "}
        {plural(usable.length, "model")}. {usable.length === 1 && `Chats use ${name}.`}
      </p>
      {usable.length > 1 && (
        <label>
          Chats use{" "}
          <select value={name} onChange={(event) => run(event.currentTarget.value)}>
            {usable.map((one) => (
              <option key={one.name}>{one.name}</option>
            ))}
          </select>
        </label>
      )}
      <Problem text={error} />
    </>
  );
}
