import type { Chat, DataClass } from "../types";
import { useGrant } from "../ui/account";
import { useLists } from "./finding/lists";

export type Choices = Pick<Chat, "agent" | "model" | "data_class" | "memory" | "thinking">;

const CLASSES: [DataClass, string][] = [
  ["public", "Public"],
  ["private", "Private"],
  ["local-only", "Local only"],
];

const MEMORY_MODES: Record<Chat["memory"], string> = {
  write: "Memory: read and write",
  read: "Memory: read",
  off: "Memory: off",
};

const THINKING: [Chat["thinking"], string][] = [
  [null, "Thinking: auto"],
  [true, "Thinking: on"],
  [false, "Thinking: off"],
];

interface Props {
  choices: Choices;
  /** A chat that exists keeps its agent, and its data class can only rise. */
  started?: boolean;
  onChange: (changes: Partial<Choices>) => void;
}

export function Pickers({ choices, started, onChange }: Props) {
  const options = useLists().options.data;
  const remembers = useGrant("memory");
  if (!options) return null;
  const { agent, model, data_class } = choices;
  const lowest = started ? CLASSES.findIndex(([name]) => name === data_class) : 0;
  const automatic = data_class === "public" ? options.public_model : options.default_model;
  const answering = options.models.find(({ name }) => name === (model ?? automatic));
  return (
    <>
      {options.agents.length > 1 && (
        <select
          aria-label="Agent"
          title="Agent"
          value={agent}
          disabled={started}
          onChange={(event) => onChange({ agent: event.currentTarget.value })}
        >
          {options.agents.map(({ name, description }) => (
            <option key={name} value={name} title={description}>
              {name}
            </option>
          ))}
        </select>
      )}
      <select
        aria-label="Model"
        title={`Automatic starts with ${automatic}, and can move to another model. One that you pick is the only one used.`}
        value={model ?? ""}
        onChange={(event) => onChange({ model: event.currentTarget.value || null })}
      >
        <option value="">Automatic</option>
        {[...new Set(options.models.map(({ server }) => server))].map((server) => {
          const entries = options.models
            .filter((one) => one.server === server)
            .sort((one, other) => (server ? one.name.localeCompare(other.name) : 0))
            .map(({ name, location }) => (
              <option key={name} value={name}>
                {location === "cloud" ? `${name} (cloud)` : name}
              </option>
            ));
          return server ? (
            <optgroup key={server} label={server}>
              {entries}
            </optgroup>
          ) : (
            entries
          );
        })}
        {model && !options.models.some(({ name }) => name === model) && (
          <option value={model}>{model} (unavailable)</option>
        )}
      </select>
      {answering?.can_think && (
        <select
          aria-label="Thinking"
          title="Thinking first gives better answers to hard questions, and takes longer"
          value={String(choices.thinking)}
          onChange={(event) => onChange({ thinking: JSON.parse(event.currentTarget.value) })}
        >
          {THINKING.map(([value, label]) => (
            <option key={label} value={String(value)}>
              {label}
            </option>
          ))}
        </select>
      )}
      <select
        aria-label="Data class"
        title="The data class decides where this chat's contents may go. It can be raised later, but never lowered."
        value={data_class}
        onChange={(event) => onChange({ data_class: event.currentTarget.value as DataClass })}
      >
        {CLASSES.map(([name, label], rank) => (
          <option key={name} value={name} disabled={rank < lowest}>
            {label}
          </option>
        ))}
      </select>
      {remembers && (
        <select
          aria-label="Memory"
          title="Whether this chat recalls memories, and whether it can save new ones"
          value={choices.memory}
          onChange={(event) => onChange({ memory: event.currentTarget.value as Chat["memory"] })}
        >
          {Object.entries(MEMORY_MODES).map(([mode, label]) => (
            <option key={mode} value={mode}>
              {label}
            </option>
          ))}
        </select>
      )}
    </>
  );
}
