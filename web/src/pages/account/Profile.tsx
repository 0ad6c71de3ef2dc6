import { patch } from "../../api";
import type { Account } from "../../types";
import { ACCOUNT_CHANGED } from "../../ui/account";
import { Form, type Values } from "../../ui/Form";
import { Choice, Prose, Tick } from "../../ui/fields";
import { useResource } from "../../ui/useResource";

export function Profile({ account }: { account: Account }) {
  const { theme, enter_sends, model } = account.preferences;
  const options = useResource("/options");
  // Until the list has loaded, saving must not drop the model that is set.
  const models = options.data?.models.map(({ name }) => name) ?? (model ? [model] : []);

  const save = async (values: Values) => {
    await patch("/me", {
      guidance: values.text("guidance"),
      preferences: {
        theme: values.text("theme"),
        enter_sends: values.has("enter_sends"),
        model: values.text("model") || null,
      },
    });
    dispatchEvent(new Event(ACCOUNT_CHANGED));
  };
  return (
    <Form action="Save" done="Saved." onSubmit={save}>
      <Prose
        label="Guidance"
        name="guidance"
        hint="What every agent should know about you, and how you like answers."
        initial={account.guidance}
      />
      <div class="sheet-pair">
        <Choice
          label="Theme"
          name="theme"
          initial={theme}
          options={[
            ["system", "Same as the device"],
            ["light", "Light"],
            ["dark", "Dark"],
          ]}
        />
        <Choice
          label="Model for new chats"
          name="model"
          initial={model ?? ""}
          options={[["", "Automatic"], ...models.map((name): [string, string] => [name, name])]}
        />
      </div>
      <Tick
        label="Enter sends"
        name="enter_sends"
        hint="Shift+Enter then starts a new line."
        initial={enter_sends}
      />
    </Form>
  );
}
