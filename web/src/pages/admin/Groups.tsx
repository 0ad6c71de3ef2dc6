import { put, remove } from "../../api";
import type { Grant, Group } from "../../types";
import { ACCOUNT_CHANGED } from "../../ui/account";
import { Confirm, DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Prose, Text, Ticks } from "../../ui/fields";
import { Loaded } from "../parts/Loaded";
import { Row, Rows } from "../parts/Rows";
import { Section } from "../parts/Sheet";
import { type List, useList } from "../parts/useList";
import { MEMBERS } from "./GroupTicks";

const pathOf = (name: string) => `/admin/groups/${encodeURIComponent(name)}`;

export function Groups() {
  const groups = useList("/admin/groups", { all: true });
  const grants = useList("/admin/grants", { all: true });
  const models = useList("/admin/models", { all: true });
  // A model can name its groups itself, and an empty box beside it would mislead.
  const explain = (grant: Grant, group?: Group): Grant => {
    const model = models.data?.find(({ name }) => grant.name === `model:${name}`);
    if (!group || !model?.groups.includes(group.name)) return grant;
    return { ...grant, description: "This group has it already, by the model's own settings" };
  };
  const editor = (close: () => void, group?: Group) => (
    <Loaded from={grants}>
      {(known) => (
        <Editor
          group={group}
          groups={groups}
          grants={known.map((grant) => explain(grant, group))}
          close={close}
        />
      )}
    </Loaded>
  );
  return (
    <Section
      title="Groups"
      hint="A person has the grants of all their groups together."
      actions={
        <DialogButton label="New group" title="New group" class="primary">
          {editor}
        </DialogButton>
      }
    >
      <Rows list={groups} empty="No groups yet.">
        {(group) => (
          <Row key={group.name} title={group.name} facts={[group.grants.join(", ") || "No grants"]}>
            <DialogButton label="Edit" subject={group.name} title={`Edit ${group.name}`}>
              {(close) => editor(close, group)}
            </DialogButton>
            {group.name !== MEMBERS && (
              <Confirm
                label="Delete"
                subject={group.name}
                title={`Delete ${group.name}?`}
                onConfirm={() => remove(pathOf(group.name)).then(() => changed(groups))}
              >
                Its members keep their accounts, and lose what only this group granted.
              </Confirm>
            )}
          </Row>
        )}
      </Rows>
    </Section>
  );
}

function changed(groups: List<Group>) {
  // The admin's own grants may be among those that changed.
  dispatchEvent(new Event(ACCOUNT_CHANGED));
  return groups.reload();
}

function Editor(props: { group?: Group; groups: List<Group>; grants: Grant[]; close: () => void }) {
  const { group, groups, grants, close } = props;
  const typed = group?.grants.filter((held) => !grants.some(({ name }) => name === held)) ?? [];
  const save = async (values: Values) => {
    const name = group?.name ?? values.text("name").trim();
    if (!group && groups.data?.some((other) => other.name === name)) {
      throw new Error(`There is already a group called ${name}.`);
    }
    const more = values.text("typed").match(/[^\s,]+/g) ?? [];
    await put(pathOf(name), { grants: [...new Set([...values.all("grants"), ...more])] });
    await changed(groups);
    close();
  };
  return (
    <Form action="Save" onSubmit={save} onCancel={close}>
      {!group && <Text label="Name" name="name" required />}
      <Ticks label="Grants" name="grants" options={grants} initial={group?.grants} />
      <Prose
        label="Tool servers and private assets"
        name="typed"
        hint="One on each line, as tools:NAME or assets:NAME."
        rows={2}
        initial={typed.join("\n")}
      />
    </Form>
  );
}
