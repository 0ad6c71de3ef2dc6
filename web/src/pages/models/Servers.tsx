import { patch, remove } from "../../api";
import { HOST_CHANGED } from "../../Notices";
import type { ListedModel, Model, ModelServer } from "../../types";
import { Confirm, DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useEvent } from "../../ui/useEvent";
import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { GroupTicks } from "../admin/GroupTicks";
import { bytes, count, plural } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";
import { EntryForm } from "../settings/EntryForm";
import { LongList } from "./LongList";
import "./models.css";
import { AddServer } from "./NewServer";
import { relayFact } from "./PlacementTags";
import { priceFact } from "./Price";
import { PullButton, PullRows } from "./Pulls";
import { changeHost, modelsChanged, useChange } from "./useChange";

const KINDS = { ollama: "Ollama", "lm-studio": "LM Studio", "llama-server": "llama-server" };

const audience = (groups: string[]) =>
  groups.length ? `for ${groups.join(", ")}` : "granted to no group";

export function Servers({ offered }: { offered: Model[] }) {
  const servers = useList("/admin/model-servers");
  useEvent(HOST_CHANGED, servers.reload);
  usePoll(servers.reload, { everyMs: 10_000 });
  return (
    <Section
      title="Model servers"
      hint="Add a server or a hosted provider, and its models are offered as they come and go."
      actions={
        <>
          <PullButton servers={servers.data ?? []} />
          <AddServer primary />
        </>
      }
    >
      <PullRows />
      <Rows list={servers} empty="No servers yet.">
        {(server) => <ServerRow key={server.name} server={server} offered={offered} />}
      </Rows>
    </Section>
  );
}

function ServerRow({ server, offered }: { server: ModelServer; offered: Model[] }) {
  const { name, kind, models } = server;
  const program = kind && kind !== "other" && KINDS[kind];
  const hidden = models.filter((model) => model.hidden).length;
  return (
    <Row
      title={name}
      tags={
        <>
          {server.location === "cloud" ? <Tag tone="wary">Cloud</Tag> : <Tag>Local</Tag>}
          {server.problem && <Tag tone="bad">Not reached</Tag>}
          {server.locked && <Tag>Locked</Tag>}
        </>
      }
      facts={[
        program !== name && program,
        server.url,
        plural(models.length, "model"),
        hidden > 0 && `${count(hidden)} hidden`,
        audience(server.groups),
        server.locked && "set in freehold.toml",
      ]}
      below={
        <>
          <Problem text={server.problem} />
          <LongList
            label={`Search the models of ${name}`}
            items={[...models].sort((one, other) => Number(one.hidden) - Number(other.hidden))}
            first={8}
            empty="It has no model for chats yet."
          >
            {(model) => (
              <ListedRow
                key={model.name}
                server={server}
                model={model}
                offer={offered.find((one) => one.name === model.name)}
              />
            )}
          </LongList>
        </>
      }
    >
      {!server.locked && (
        <>
          <DialogButton label="Edit" subject={name} title={`Edit ${name}`}>
            {(close) => <ServerForm name={name} close={close} />}
          </DialogButton>
          <Confirm
            label="Remove"
            subject={name}
            title={`Remove ${name}?`}
            onConfirm={() =>
              remove(`/admin/model-servers/${encodeURIComponent(name)}`).then(modelsChanged)
            }
          >
            Its models are no longer offered. Nothing on the server is deleted, and chats are kept.
          </Confirm>
        </>
      )}
    </Row>
  );
}

function ServerForm({ name, close }: { name: string; close: () => void }) {
  const section = useResource("/admin/settings/model_servers");
  const saved = () => {
    modelsChanged();
    close();
  };
  return (
    <Loaded from={section}>
      {(form) => (
        <EntryForm
          section={form}
          name={name}
          reload={section.reload}
          onSaved={saved}
          onCancel={close}
        />
      )}
    </Loaded>
  );
}

const changeOffer = (name: string, changes: object) =>
  patch(`/admin/models/${encodeURIComponent(name)}`, changes);

function ListedRow(props: { server: ModelServer; model: ListedModel; offer?: Model }) {
  const { server, model, offer } = props;
  const { name, hidden } = model;
  const { button, problem } = useChange(name);
  return (
    <Row
      title={name}
      tags={
        <>
          {offer?.default && <Tag tone="good">Default</Tag>}
          {model.location !== server.location && <Tag tone="wary">Cloud</Tag>}
          {hidden && <Tag>Hidden</Tag>}
        </>
      }
      facts={[
        model.size && bytes(model.size),
        model.context && `window of ${count(model.context)} tokens`,
        offer && relayFact(offer),
        offer && priceFact(offer),
        model.groups.join() !== server.groups.join() && audience(model.groups),
      ]}
      below={problem}
    >
      {offer?.location === "local" &&
        !offer.default &&
        button("Make default", () => changeHost({ default_model: name }))}
      {button(hidden ? "Show" : "Hide", () => changeOffer(name, { hidden: !hidden }))}
      <DialogButton label="Options" subject={name} title={`Options of ${name}`}>
        {(close) => <OfferForm server={server} model={model} close={close} />}
      </DialogButton>
    </Row>
  );
}

function OfferForm(props: { server: ModelServer; model: ListedModel; close: () => void }) {
  const { server, model, close } = props;
  const groups = useList("/admin/groups", { all: true });
  const save = async (values: Values) => {
    const ticked = values.all("groups").sort();
    // A model with its server's groups goes on following them.
    const follows =
      model.location === server.location && ticked.join() === [...server.groups].sort().join();
    await changeOffer(model.name, {
      groups: follows ? null : ticked,
      context: values.number("context"),
    });
    modelsChanged();
    close();
  };
  return (
    <Loaded from={groups}>
      {(known) => (
        <Form action="Save" onSubmit={save} onCancel={close}>
          <GroupTicks groups={known} initial={model.groups} hint="Who may use this model." />
          <Amount
            label="Context window"
            name="context"
            initial={model.context}
            min={1024}
            hint="In tokens. Leave it empty to have Freehold find it out."
          />
        </Form>
      )}
    </Loaded>
  );
}
