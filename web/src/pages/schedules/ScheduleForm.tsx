import { useState } from "preact/hooks";
import type { DataClass, Definition } from "../../types";
import { Form, type Values } from "../../ui/Form";
import { Choice, Prose, Text } from "../../ui/fields";
import { useResource } from "../../ui/useResource";
import { AgentChoice } from "../inbox/AgentChoice";
import { ClassChoice } from "../parts/DataClass";
import { CheckFields, checkOf } from "./CheckFields";
import { OutputFields, outputsOf } from "./OutputFields";
import { timingOf, whenOf } from "./timing";
import { WhenFields } from "./WhenFields";

export const blank = (timezone: string): Definition => ({
  title: "",
  text: "",
  agent: "supervisor",
  timezone,
  check: null,
  program: null,
  outputs: null,
  data_class: "private",
  rules: "",
  reminder: false,
});

function ProgramChoice({ initial }: { initial: string | null }) {
  const offered = useResource("/schedules/options").data?.programs ?? [];
  const names = [...new Set([...offered, ...(initial ? [initial] : [])])];
  if (!names.length) return null;
  return (
    <Choice
      label="Command-line agent"
      name="program"
      hint="It does the work in the model's place, in a sandbox, and under the caps on cloud spending."
      options={["", ...names].map((name) => [name, name || "None"])}
      initial={initial ?? ""}
    />
  );
}

export function ScheduleForm(props: {
  initial: Definition;
  action: string;
  onSubmit: (definition: Definition) => Promise<unknown>;
  onCancel: () => void;
}) {
  // As it was when the editing began, however often the page has been loaded since.
  const [initial] = useState(props.initial);
  const [first] = useState(() => timingOf(initial));
  const [timing, setTiming] = useState(first);
  const { cron, at, timezone, check, program, rules, data_class } = initial;
  const [more, setMore] = useState(Boolean(check || program || rules) || data_class !== "private");

  const submit = async (values: Values) => {
    // Written anew, a time could lose its seconds or its offset, and count as changed.
    const when = timing === first && (cron || at) ? { cron, at, timezone } : whenOf(timing);
    if (!when) throw new Error("Say when it is to run.");
    const common = {
      ...when,
      title: values.text("title"),
      text: values.text("text"),
      outputs: outputsOf(values),
    };
    if (initial.reminder) return props.onSubmit({ ...initial, cron: null, at: null, ...common });
    return props.onSubmit({
      ...common,
      reminder: false,
      agent: values.text("agent"),
      check: checkOf(values),
      program: values.text("program") || null,
      data_class: values.text("data_class") as DataClass,
      rules: values.text("rules"),
    });
  };
  if (initial.reminder)
    return (
      <Form action={props.action} onSubmit={submit} onCancel={props.onCancel}>
        <Text label="Title" name="title" initial={initial.title} required />
        <Prose label="Remind me to" name="text" initial={initial.text} rows={2} required />
        <WhenFields timing={timing} onChange={setTiming} />
        <OutputFields initial={initial.outputs} />
      </Form>
    );
  return (
    <Form action={props.action} onSubmit={submit} onCancel={props.onCancel}>
      <Text label="Title" name="title" initial={initial.title} required />
      <Prose
        label="What is to be done"
        name="text"
        hint="Each run starts afresh, so say all that it needs to know. With nothing to report, it stays silent."
        initial={initial.text}
        rows={4}
        required
      />
      <WhenFields timing={timing} onChange={setTiming} />
      <AgentChoice initial={initial.agent} />
      <OutputFields initial={initial.outputs} />
      {/* A browser cannot point at a faulty field that is folded away. */}
      <details
        class="inbox-more"
        open={more}
        onToggle={(event) => setMore(event.currentTarget.open)}
        onInvalidCapture={(event) => event.currentTarget.toggleAttribute("open", true)}
      >
        <summary>More</summary>
        <div class="form">
          <CheckFields initial={check} />
          <ClassChoice
            initial={data_class}
            hint="It decides where the job and its reports may go."
          />
          <ProgramChoice initial={program} />
          <div class="sheet-source">
            <Prose
              label="Rules"
              name="rules"
              hint="Cedar rules, for this schedule alone. They can only forbid."
              initial={rules}
              rows={3}
            />
          </div>
        </div>
      </details>
    </Form>
  );
}
