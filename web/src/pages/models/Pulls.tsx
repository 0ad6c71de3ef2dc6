import { useEffect, useState } from "preact/hooks";
import { post, remove } from "../../api";
import { HOST_CHANGED } from "../../Notices";
import type { ModelServer, Pull, PullPreview } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Download } from "../../ui/Download";
import { Form, type Values } from "../../ui/Form";
import { Choice, Text } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useEvent } from "../../ui/useEvent";
import { usePoll } from "../../ui/usePoll";
import { Row } from "../parts/Rows";
import { Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";
import { modelsChanged, useChange } from "./useChange";

export function PullButton(props: {
  servers: ModelServer[];
  /** What the name field starts with. */
  suggestion?: string;
  primary?: boolean;
}) {
  return (
    <DialogButton
      label="Download a model"
      title="Download a model"
      class={props.primary ? "primary" : ""}
    >
      {(close) => <PullForm {...props} close={close} />}
    </DialogButton>
  );
}

/** The first press says whether the model fits, and the second begins the download. */
function PullForm(props: { servers: ModelServer[]; suggestion?: string; close: () => void }) {
  const ollamas = props.servers.filter(({ kind }) => kind === "ollama");
  const [server, setServer] = useState(ollamas[0]?.name ?? "");
  const [preview, setPreview] = useState<PullPreview>();
  const canStart = preview && preview.fit.verdict !== "no_room";
  const submit = async (values: Values) => {
    const order = { name: values.text("name"), server: server || undefined };
    if (!canStart) return setPreview(await post("/admin/pulls/preview", order));
    await post("/admin/pulls", order);
    modelsChanged();
    props.close();
  };
  const download = preview?.fit.verdict === "too_large" ? "Download anyway" : "Download";
  return (
    <Form
      action={canStart ? download : "See if it fits"}
      busy="Looking it up…"
      onSubmit={submit}
      onCancel={props.close}
    >
      <div class="form" onInput={() => setPreview(undefined)}>
        {ollamas.length > 0 && (
          <Choice
            label="What runs it"
            name="server"
            onChange={setServer}
            options={[
              ...ollamas.map(({ name }): [string, string] => [name, `${name}, from its library`]),
              ["", "Freehold itself, from Hugging Face"],
            ]}
          />
        )}
        <Text
          key={server}
          label="Model"
          name="name"
          initial={server ? props.suggestion : ""}
          placeholder={server ? "qwen3.5:4b" : "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"}
          hint={
            server
              ? "Its name on ollama.com."
              : "A repository of GGUF files on huggingface.co. A quantisation may follow a colon."
          }
          required
        />
      </div>
      <p role="status" class={preview && !isGood(preview) ? "models-idle" : undefined}>
        {preview && `${preview.title}: ${preview.fit.words}`}
      </p>
    </Form>
  );
}

const isGood = ({ fit }: PullPreview) => fit.verdict === "fits" || fit.verdict === "unknown";

/** The downloads that are under way, and those that have just ended. */
export function PullRows() {
  const pulls = useList("/admin/pulls");
  const all = pulls.data ?? [];
  usePoll(pulls.reload, { wanted: all.some(({ state }) => state === "running"), everyMs: 700 });
  useEvent(HOST_CHANGED, pulls.reload);
  const done = all.flatMap(({ id, state }) => (state === "done" ? id : [])).join();
  useEffect(() => {
    if (done) modelsChanged();
  }, [done]);
  if (!all.length) return null;
  return (
    <ul class="sheet-rows" aria-label="Downloads">
      {all.map((pull) => (
        <PullRow key={pull.id} pull={pull} />
      ))}
    </ul>
  );
}

function PullRow({ pull }: { pull: Pull }) {
  const { id, state, progress, model } = pull;
  const { button, problem } = useChange(progress.title);
  return (
    <Row
      title={progress.title}
      tags={state === "done" && <Tag tone="good">Ready</Tag>}
      facts={[model ? `It is offered as ${model}` : `for ${pull.server ?? "Freehold to run"}`]}
      below={
        <>
          {state === "running" && <Download of={progress} />}
          <Problem text={pull.problem} />
          {problem}
        </>
      }
    >
      {button(state === "running" ? "Cancel" : "Dismiss", () => remove(`/admin/pulls/${id}`))}
    </Row>
  );
}
