import { Tick } from "../../../ui/fields";
import { useResource } from "../../../ui/useResource";

export interface Who {
  groups?: string[];
  accounts?: string[] | null;
}

export function People(props: Who & { onChange: (change: Who) => void }) {
  const known = useResource("/admin/setting-choices").data;
  const ticks = (key: keyof Who, label: (name: string) => string) => {
    const chosen = props[key] ?? [];
    const others = (name: string) => chosen.filter((other) => other !== name);
    return [...new Set([...(known?.[key] ?? []), ...chosen])].map((name) => (
      <Tick
        key={`${key} ${name}`}
        label={label(name)}
        name={key}
        initial={chosen.includes(name)}
        onChange={(ticked) => props.onChange({ [key]: others(name).concat(ticked ? name : []) })}
      />
    ));
  };
  return (
    <fieldset>
      <legend>Who gets it</legend>
      {ticks("groups", (name) => `Everyone in ${name}`)}
      {ticks("accounts", (name) => name)}
    </fieldset>
  );
}
