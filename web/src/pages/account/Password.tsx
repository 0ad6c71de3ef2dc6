import { post } from "../../api";
import { Form, type Values } from "../../ui/Form";
import { Text } from "../../ui/fields";
import { Section } from "../parts/Sheet";

async function change(values: Values, form: HTMLFormElement) {
  await post("/me/password", { current: values.text("current"), new: values.text("new") });
  form.reset();
}

export function Password({ name }: { name: string }) {
  return (
    <Section
      title="Password"
      hint="Use 8 characters or more. Changing it signs your other browsers out."
    >
      <Form action="Change password" done="Your password is changed." onSubmit={change}>
        {/* Tells a password manager which entry to update. */}
        <input hidden readOnly autocomplete="username" defaultValue={name} />
        <div class="sheet-pair">
          <Text
            label="Current password"
            name="current"
            kind="password"
            autocomplete="current-password"
            required
          />
          <Text
            label="New password"
            name="new"
            kind="password"
            autocomplete="new-password"
            minLength={8}
            required
          />
        </div>
      </Form>
    </Section>
  );
}
