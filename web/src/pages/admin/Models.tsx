import { useState } from "preact/hooks";
import { post, remove } from "../../api";
import { HOST_CHANGED } from "../../Notices";
import { Link } from "../../router";
import type { Group, Model } from "../../types";
import { Confirm, DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount, Choice, Text, Tick } from "../../ui/fields";
import { useEvent } from "../../ui/useEvent";
import { PlacementTags, relayFact } from "../models/PlacementTags";
import { Servers } from "../models/Servers";
import { TuningFields, tuningOf } from "../models/Tuning";
import { modelsChanged } from "../models/useChange";
import { Loaded } from "../parts/Loaded";
import { Row, Rows } from "../parts/Rows";
import { Section } from "../parts/Sheet";
import { type List, useList } from "../parts/useList";
import { GroupTicks, MEMBERS } from "./GroupTicks";

const PRICE = "Dollars per million tokens.";

export function Models() {
  const models = useList("/admin/models");
  const groups = useList("/admin/groups", { all: true });
  const audience = (model: Model) => {
    const granted = groups.data?.filter(({ grants }) => grants.includes(`model:${model.name}`));
    const names = new Set([...model.groups, ...(granted ?? []).map(({ name }) => name)]);
    return names.size ? `for ${[...names].join(", ")}` : "granted to no group";
  };
  useEvent(HOST_CHANGED, models.reload);
  const changed = async () => {
    modelsChanged();
    await models.reload();
  };
  const single = { ...models, data: models.data?.filter(({ server }) => !server) };
  return (
    <>
      <Servers offered={models.data ?? []} />
      <Section
        title="Single models"
        hint={
          <>
            Those that Freehold runs itself, and those that were added one by one. Tuning, prices
            and the host mode are on <Link to="/models">the models page</Link>.
          </>
        }
        actions={
          <DialogButton label="Add a model" title="Add a model" class="">
            {(close) => <NewModel groups={groups} onMade={changed} close={close} />}
          </DialogButton>
        }
      >
        <Rows list={single} empty="There are none.">
          {(model) => (
            <Row
              key={model.name}
              title={model.name}
              tags={<PlacementTags model={model} />}
              facts={[
                model.url ?? "Runs inside Freehold",
                model.model,
                relayFact(model),
                audience(model),
                !model.removable && model.url !== null && "set in freehold.toml",
              ]}
            >
              {model.removable && (
                <Confirm
                  label="Remove"
                  subject={model.name}
                  title={`Remove ${model.name}?`}
                  onConfirm={() =>
                    remove(`/admin/models/${encodeURIComponent(model.name)}`).then(changed)
                  }
                >
                  Chats that used it are kept, and need another model to go on.
                  {model.url === null && " Weights that were downloaded for it alone are deleted."}
                </Confirm>
              )}
            </Row>
          )}
        </Rows>
      </Section>
    </>
  );
}

function endpointOf(values: Values) {
  const [input, output] = [values.number("input"), values.number("output")];
  return {
    name: values.text("name").trim(),
    url: values.text("url"),
    api: values.text("api") || undefined,
    model: values.text("model").trim() || undefined,
    api_key: values.text("api_key").trim() || undefined,
    location: values.text("location"),
    groups: values.all("groups"),
    context: values.number("context") ?? undefined,
    price: input === null ? undefined : { input, output },
    default: values.has("default"),
    tuning: tuningOf(values),
  };
}

function NewModel(props: { groups: List<Group>; onMade: () => Promise<void>; close: () => void }) {
  const { groups, onMade, close } = props;
  const [where, setWhere] = useState("local");
  const add = (values: Values) =>
    post("/admin/models", endpointOf(values)).then(onMade).then(close);
  return (
    <Form action="Try it and add" onSubmit={add} onCancel={close}>
      <Text label="Name" name="name" hint="What people see in the model picker." required />
      <Text label="Address" name="url" kind="url" placeholder="http://127.0.0.1:8080/v1" required />
      <div class="sheet-pair">
        <Text label="Model id" name="model" hint="If the server has several." />
        <Text
          label="API key"
          name="api_key"
          kind="password"
          autocomplete="new-password"
          hint="If the server needs one."
        />
      </div>
      <Choice
        label="Protocol"
        name="api"
        hint="Only OpenAI's and Anthropic's own hosts are recognised."
        options={[
          ["", "Go by the host"],
          ["openai", "OpenAI API"],
          ["responses", "OpenAI Responses API"],
          ["ollama", "Ollama API"],
          ["anthropic", "Anthropic Messages API"],
        ]}
      />
      <Choice
        label="Where it runs"
        name="location"
        onChange={setWhere}
        hint="Local-only data never goes to a cloud model. Ollama's cloud models count as cloud, whatever you choose."
        options={[
          ["local", "On our own machines"],
          ["cloud", "In the cloud"],
        ]}
      />
      {where === "cloud" && (
        <div class="sheet-pair">
          <Amount label="Input price" name="input" hint={PRICE} fractions required />
          <Amount label="Output price" name="output" hint={PRICE} fractions required />
        </div>
      )}
      <Loaded from={groups}>
        {(known) => (
          <GroupTicks
            key={where}
            groups={known}
            initial={where === "local" ? [MEMBERS] : []}
            hint="Who may use it."
          />
        )}
      </Loaded>
      <Amount
        label="Context window"
        name="context"
        hint="In tokens. Leave it empty to ask the server."
      />
      <details>
        <summary>Size, thinking and sampling</summary>
        <div class="form">
          <TuningFields tuning={{}} />
        </div>
      </details>
      {where === "cloud" ? (
        <p class="hint">
          A cloud model cannot be the default, because a private chat goes to one only when its
          owner picks it. People pick it beside the message box.
        </p>
      ) : (
        <Tick label="Make it the default" name="default" />
      )}
    </Form>
  );
}
