import { patch, post } from "../../api";
import { useLists } from "../../chat/finding/lists";
import { navigate } from "../../router";
import type { Collection } from "../../types";
import { useAccount } from "../../ui/account";
import { Form, type Values } from "../../ui/Form";
import { Choice, Text, Tick } from "../../ui/fields";
import { ClassChoice } from "../parts/DataClass";

function Canonical({ initial }: { initial?: boolean }) {
  return (
    <Tick
      label="Canonical"
      name="canonical"
      hint="Its matching passages come with a message unasked, and outrank any memory. A chat whose memory is off gets none."
      initial={initial}
    />
  );
}

/** With `connects`, it follows a folder on Freehold's own machine. */
export function NewCollection({ close, connects }: { close: () => void; connects?: boolean }) {
  const projects = useLists().projects.data?.items ?? [];
  const audiences = [
    { label: "Only me", fields: {} },
    ...projects.map(({ id, name }) => ({
      label: `The project ${name}`,
      fields: { project_id: id },
    })),
    ...useAccount().groups.map((name) => ({
      label: `The group ${name}`,
      fields: { group_name: name },
    })),
  ];
  const create = async (values: Values) => {
    const folder = values.text("folder").trim();
    const { id } = await post("/collections", {
      name: values.text("name").trim() || folder.split("/").findLast(Boolean) || folder,
      ...(connects && { folder }),
      data_class: values.text("data_class"),
      canonical: values.has("canonical"),
      ...JSON.parse(values.text("audience")),
    });
    navigate(`/knowledge/${id}`);
  };
  return (
    <Form action={connects ? "Connect" : "Create"} onSubmit={create} onCancel={close}>
      {connects && (
        <Text
          label="Folder"
          name="folder"
          hint="On Freehold's machine, under a folder that was allowed there with freehold roots add. Freehold looks at it every minute, and never changes it."
          placeholder="/mnt/nas/Documents"
          required
        />
      )}
      <Text
        label="Name"
        name="name"
        required={!connects}
        placeholder={connects ? "The folder's name" : undefined}
      />
      <Choice
        label="Who can search it"
        name="audience"
        options={audiences.map(({ label, fields }) => [JSON.stringify(fields), label])}
      />
      <ClassChoice hint="The least that its documents have. It cannot be changed later." />
      <Canonical />
    </Form>
  );
}

export function EditCollection(props: {
  collection: Collection;
  onChange: () => Promise<void>;
  close: () => void;
}) {
  const { id, name, canonical } = props.collection;
  const save = async (values: Values) => {
    // Only an admin may say that a group's is canonical, even one that already is.
    const changed = values.has("canonical") !== canonical && { canonical: !canonical };
    await patch(`/collections/${id}`, { name: values.text("name").trim(), ...changed });
    await props.onChange();
    props.close();
  };
  return (
    <Form action="Save" onSubmit={save} onCancel={props.close}>
      <Text label="Name" name="name" initial={name} required />
      <Canonical initial={canonical} />
    </Form>
  );
}
