import { useState } from "preact/hooks";
import { patch } from "./api";
import type { Account } from "./types";
import { Problem } from "./ui/Problem";
import { useAction } from "./ui/useAction";
import { useResource } from "./ui/useResource";

export function AccountPage() {
  const me = useResource<Account>("/me");
  const [draft, setDraft] = useState<string>();
  const [saved, setSaved] = useState(false);
  const guidance = draft ?? me.data?.guidance ?? "";
  const save = useAction(async (event: SubmitEvent) => {
    event.preventDefault();
    await patch("/me", { guidance });
    setSaved(true);
  });

  return (
    <form class="column form-page" onSubmit={save.run}>
      <h1>Your account</h1>
      <label>
        Guidance
        <span class="hint">What every agent should know about you, and how you like answers.</span>
        <textarea
          rows={8}
          value={guidance}
          disabled={!me.data}
          onInput={(event) => {
            setDraft(event.currentTarget.value);
            setSaved(false);
          }}
        />
      </label>
      <Problem text={save.error || me.error?.message} />
      <button type="submit" class="primary" disabled={save.busy || !me.data}>
        Save
      </button>
      <p role="status">{saved && "Saved."}</p>
    </form>
  );
}
