import { useState } from "preact/hooks";
import { post } from "../../api";
import type { Erased } from "../../types";
import { ACCOUNT_CHANGED } from "../../ui/account";
import { DialogButton } from "../../ui/DialogButton";
import { Form } from "../../ui/Form";
import { Text } from "../../ui/fields";
import { Departures } from "../parts/Raise";
import { Section } from "../parts/Sheet";

export function OwnData({ name }: { name: string }) {
  const [erased, setErased] = useState<Erased>();
  const erase = async (confirm: string) => {
    try {
      setErased(await post("/me/erase", { confirm }));
    } finally {
      // Most of the data is gone even if some files have yet to follow.
      dispatchEvent(new Event("freehold:chats"));
      dispatchEvent(new Event(ACCOUNT_CHANGED));
    }
  };
  return (
    <Section
      title="Your data"
      hint="The export is a zip of your chats, files, documents, memories, skills, schedules and workspaces. It holds no passwords, keys or secrets."
    >
      <div class="actions">
        <a class="button" href="/api/me/export" download>
          Export everything
        </a>
        <DialogButton label="Erase everything" title="Erase all of your data?" class="button">
          {(close) => (
            <Form
              action="Erase everything"
              danger
              onSubmit={(values) => erase(values.text("confirm")).then(close)}
              onCancel={close}
            >
              <p>
                This stops your runs and deletes your chats, files, documents, memories, skills,
                schedules, workspaces, unsent drafts, keys and secrets, also what you have shared.
                It cannot be undone. Your account stays. So do backups, what other people have
                copied, and what was sent to cloud models or outside services.
              </p>
              <Text label={`Type ${name} to confirm`} name="confirm" autocomplete="off" required />
            </Form>
          )}
        </DialogButton>
      </div>
      <p role="status">
        {erased && `Your data is erased.${erased.kept.length ? " These stay:" : ""}`}
      </p>
      {erased?.kept.length ? (
        <ul class="hint">
          {erased.kept.map((line) => (
            <li key={line}>{line}</li>
          ))}
        </ul>
      ) : null}
      {erased?.left.length ? (
        <div class="hint">
          <p>Copies had been sent to these places, where Freehold cannot erase them:</p>
          <Departures left={erased.left} />
        </div>
      ) : null}
    </Section>
  );
}
