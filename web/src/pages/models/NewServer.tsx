import { useState } from "preact/hooks";
import { post } from "../../api";
import type { Provider } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Choice, Text, Tick } from "../../ui/fields";
import { GroupTicks, MEMBERS } from "../admin/GroupTicks";
import { Loaded } from "../parts/Loaded";
import { useList } from "../parts/useList";
import { modelsChanged } from "./useChange";

export function AddServer({ primary }: { primary?: boolean }) {
  return (
    <DialogButton label="Add a server" title="Add a server" class={primary ? "primary" : ""}>
      {(close) => <NewServer close={close} />}
    </DialogButton>
  );
}

const groupsTouched = (values: Values) => values.all("groups").join() !== MEMBERS;

function NewServer({ close }: { close: () => void }) {
  const providers = useList("/admin/model-providers").data ?? [];
  const groups = useList("/admin/groups", { all: true });
  const [provider, setProvider] = useState<Provider>();
  const [ownLocation, setOwnLocation] = useState("");
  const location = provider ? "cloud" : ownLocation;
  const isCloud = location === "cloud";
  const add = async (values: Values) => {
    await post("/admin/model-servers", {
      name: values.text("name"),
      url: provider?.url ?? values.text("url"),
      api_key: values.text("api_key").trim() || undefined,
      location: location || undefined,
      // A typed address may be a provider's, which nobody gets just because a tick was there.
      groups: location || groupsTouched(values) ? values.all("groups") : undefined,
      offer_all: !isCloud || values.has("offer_all"),
    });
    modelsChanged();
    close();
  };
  return (
    <Form action="Try it and add" busy="Asking for its models…" onSubmit={add} onCancel={close}>
      <Choice
        label="Which server"
        name="provider"
        onChange={(chosen) => setProvider(providers.find(({ name }) => name === chosen))}
        options={[
          ["", "By its address: Ollama, LM Studio or another"],
          ...providers.map(({ name }): [string, string] => [name, name]),
        ]}
      />
      {!provider && <Text label="Address" name="url" placeholder="gpu-box.lan:11434" required />}
      <Text
        label="API key"
        name="api_key"
        kind="password"
        autocomplete="new-password"
        hint={provider ? "It is never shown again." : "If the server needs one."}
        required={Boolean(provider)}
      />
      {provider ? (
        <p class="hint">
          <a href={provider.keys_at} target="_blank" rel="noreferrer">
            Get a key from {provider.name}
          </a>
          . Adding it costs nothing. A private chat goes to its models only when its owner picks
          one, and within the spending limits.
        </p>
      ) : (
        <Choice
          label="Where it runs"
          name="location"
          initial={ownLocation}
          onChange={setOwnLocation}
          hint="Local-only data never goes to the cloud."
          options={[
            ["", "Go by its address"],
            ["local", "On our own machines"],
            ["cloud", "In the cloud"],
          ]}
        />
      )}
      <Text
        label="Name"
        name="name"
        hint="If you like."
        placeholder={provider?.name ?? "My GPU box"}
      />
      <Loaded from={groups}>
        {(known) => (
          <GroupTicks
            key={String(isCloud)}
            groups={known}
            initial={isCloud ? [] : [MEMBERS]}
            hint="Who may use its models. With no group ticked, nobody may yet."
          />
        )}
      </Loaded>
      {isCloud && (
        <Tick
          label="Offer all its models"
          name="offer_all"
          hint="Untick this to choose a few from a long list afterwards."
          initial
        />
      )}
    </Form>
  );
}
