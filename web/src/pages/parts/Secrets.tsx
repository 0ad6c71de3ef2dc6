import { put, remove } from "../../api";
import { Confirm, DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Text } from "../../ui/fields";
import { Row, Rows } from "./Rows";
import { Section, Tag } from "./Sheet";
import { useList } from "./useList";

/** A person's secrets, or the installation's. */
export function Secrets(props: {
  path: "/secrets" | "/admin/secrets";
  title: string;
  hint: string;
  empty: string;
  onChange?: () => void;
}) {
  const secrets = useList(props.path);
  const pathOf = (name: string) => `${props.path}/${encodeURIComponent(name)}`;
  const changed = () => {
    props.onChange?.();
    return secrets.reload();
  };
  const form = (name?: string) => (close: () => void) => {
    const store = (values: Values) =>
      put(pathOf(name ?? values.text("name")), { value: values.text("value") })
        .then(changed)
        .then(close);
    return (
      <Form action="Store" onSubmit={store} onCancel={close}>
        {!name && (
          <Text
            label="Name"
            name="name"
            hint="Up to 64 letters, digits and . - _"
            pattern="[A-Za-z0-9][A-Za-z0-9_.\-]{0,63}"
            required
          />
        )}
        <Text label="Value" name="value" kind="password" autocomplete="new-password" required />
      </Form>
    );
  };
  return (
    <Section
      title={props.title}
      hint={`${props.hint} They are stored encrypted, and never shown again.`}
      actions={
        <DialogButton label="Add a secret" title="Add a secret" class="button">
          {form()}
        </DialogButton>
      }
    >
      <Rows list={secrets} empty={props.empty}>
        {({ name, stored, servers }) => (
          <Row
            key={name}
            title={name}
            tags={stored ? <Tag tone="good">Stored</Tag> : <Tag tone="wary">Missing</Tag>}
            facts={[servers.length ? `For ${servers.join(", ")}` : "No tool server asks for it"]}
          >
            <DialogButton label={stored ? "Replace" : "Set"} subject={name} title={`Set ${name}`}>
              {form(name)}
            </DialogButton>
            {stored && (
              <Confirm
                label="Delete"
                subject={name}
                title={`Delete ${name}?`}
                onConfirm={() => remove(pathOf(name)).then(changed)}
              >
                Whatever needs it stops working until it is stored again.
              </Confirm>
            )}
          </Row>
        )}
      </Rows>
    </Section>
  );
}
