import { useState } from "preact/hooks";
import type { TaskOptions } from "../../types";
import { Choice, Field, Text } from "../../ui/fields";
import { bytes } from "../parts/format";
import { MAX_HANDOVER } from "./handover";

const orNone = (names: string[]): [string, string][] => [
  ["", "None"],
  ...names.map((name): [string, string] => [name, name]),
];

export function RepositoryFields({ names }: { names: string[] }) {
  const [chosen, setChosen] = useState("");
  if (!names.length)
    return (
      <p class="hint">No repository is set up for you, so the task starts in an empty workspace.</p>
    );
  return (
    <>
      <div class="sheet-pair">
        <Choice
          label="Repository"
          name="repository"
          hint="It works in a checkout of its own."
          options={orNone(names)}
          onChange={setChosen}
        />
        {chosen && (
          <Text
            label="Revision"
            name="revision"
            hint="A branch, tag or commit."
            placeholder="The default"
          />
        )}
      </div>
      {chosen && (
        <Field
          label="Hand-over"
          hint={`Unpublished work to start from: a git patch or bundle of up to ${bytes(MAX_HANDOVER)}.`}
        >
          {(control) => <input type="file" name="handover" {...control} />}
        </Field>
      )}
    </>
  );
}

export function ReturnFields({ addresses }: { addresses: TaskOptions["return_addresses"] }) {
  const [chosen, setChosen] = useState("");
  const address = addresses.find(({ name }) => name === chosen);
  if (!addresses.length) return null;
  return (
    <div class="sheet-pair">
      <Choice
        label="Return address"
        name="notify"
        hint="It is told when the task needs someone."
        options={orNone(addresses.map(({ name }) => name))}
        onChange={setChosen}
      />
      {address && (
        <Text
          label="Thread"
          name="thread"
          hint="Up to 128 letters, digits and _ . -"
          pattern="[A-Za-z0-9][A-Za-z0-9_.\-]{0,127}"
          required={address.needs_thread}
        />
      )}
    </div>
  );
}
