import { patch } from "../../api";
import type { Account } from "../../types";
import { ACCOUNT_CHANGED } from "../../ui/account";
import { Form, type Values } from "../../ui/Form";
import { Choice } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { Section } from "../parts/Sheet";
import { browserZone, zoneName, zoneOptions } from "./locale";

const LANGUAGES =
  "ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id it ja ko lt lv nb nl pl pt ro ru sk sl sr sv th tr uk vi zh";

export function languageName(tag: string) {
  try {
    return new Intl.DisplayNames("en", { type: "language" }).of(tag) ?? tag;
  } catch {
    return tag; // The server takes some tags that the browser does not.
  }
}

function languageOptions(current: string): [string, string][] {
  const tags = new Set([current, ...navigator.languages, ...LANGUAGES.split(" ")]);
  const options = [...tags].map((tag): [string, string] => [tag, languageName(tag)]);
  return options.sort((a, b) => a[1].localeCompare(b[1]));
}

async function change(changes: Partial<Account>) {
  await patch("/me", changes);
  dispatchEvent(new Event(ACCOUNT_CHANGED));
}

export function Region({ account }: { account: Account }) {
  const here = browserZone();
  const zone = account.timezone ?? here;
  const language = account.language ?? navigator.language;
  const adopt = useAction(() => change({ timezone: here }));
  const save = (values: Values) =>
    change({ timezone: values.text("timezone"), language: values.text("language") });
  return (
    <Section
      title="Time zone and language"
      hint="New reminders and schedules use this zone. Those that you already have keep theirs."
    >
      {zone !== here && (
        <div class="actions">
          <p class="hint">This device is in another time zone.</p>
          <button type="button" disabled={adopt.busy} onClick={() => adopt.run()}>
            Use {zoneName(here)}
          </button>
        </div>
      )}
      <Problem text={adopt.error} />
      <Form action="Change" done="Changed." onSubmit={save}>
        <div class="sheet-pair">
          <Choice
            key={zone}
            label="Time zone"
            name="timezone"
            initial={zone}
            options={zoneOptions(zone, here)}
          />
          <Choice
            label="Language"
            name="language"
            initial={language}
            options={languageOptions(language)}
          />
        </div>
      </Form>
    </Section>
  );
}
