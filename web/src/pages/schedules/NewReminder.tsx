import { useState } from "preact/hooks";
import { post } from "../../api";
import type { Schedule } from "../../types";
import { Form, type Values } from "../../ui/Form";
import { Text } from "../../ui/fields";
import { notificationPermission } from "../inbox/notifications";
import { Section } from "../parts/Sheet";

function AllowNotifications() {
  const [permission, setPermission] = useState(notificationPermission);
  if (permission !== "default") return null;
  return (
    <div class="actions">
      <button type="button" onClick={() => Notification.requestPermission().then(setPermission)}>
        Show reminders as notifications on this device
      </button>
    </div>
  );
}

export function NewReminder({ onSet }: { onSet: () => unknown }) {
  const [made, setMade] = useState<Schedule>();
  const create = async (values: Values) => {
    const reminder = { text: values.text("text"), when: values.text("when") };
    setMade(await post("/schedules/reminders", reminder));
    onSet();
  };
  return (
    <Section title="Just remind me">
      {/* The key empties the fields for the next one. */}
      <Form key={made?.id} action="Set reminder" onSubmit={create}>
        <div class="sheet-pair">
          <Text label="Remind me to" name="text" required />
          <Text
            label="When"
            name="when"
            hint="Such as “in 20 minutes”, “tomorrow at 9” or “every Monday at 7pm”."
            required
          />
        </div>
      </Form>
      {made && (
        <p role="status">
          You will {made.definition.cron && "first "}be reminded on {made.next_in_words[0]}.
        </p>
      )}
      <AllowNotifications />
    </Section>
  );
}
