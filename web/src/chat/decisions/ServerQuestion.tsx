import { useState } from "preact/hooks";
import type { Decision } from "../../types";
import { Form, type Values } from "../../ui/Form";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { webAddress } from "../../ui/webAddress";
import { visible } from "../Arguments";
import { answerTo, type FieldSchema, SchemaField } from "./SchemaField";
import { settle } from "./settle";

/** JSON Schema as a tool server wrote it. The API passes it on as any object. */
interface FormSchema {
  properties: Record<string, FieldSchema>;
  required: unknown[];
}

/** A control named `elements` or `action` would shadow that property of its form. */
const controlName = (at: number) => `field-${at}`;

function PageToVisit({ link }: { link: string }) {
  const url = webAddress(link);
  if (!url) return <Problem text={`This is not the address of a web page: ${visible(link)}`} />;
  // As the browser reads it, so that a look-alike letter or a name before an @ cannot mislead.
  return (
    <div class="decision-link">
      <p>
        It wants you to open a page on <strong>{url.host}</strong> first:
      </p>
      <a href={url.href} target="_blank" rel="noopener noreferrer">
        {url.href}
      </a>
    </div>
  );
}

export default function ServerQuestion(props: { decision: Decision; form: object }) {
  const { decision } = props;
  const form = props.form as FormSchema;
  const fields = Object.entries(form.properties);
  const decline = useAction(() => settle(decision, { verdict: "deny" }));
  const [edited] = useState(() => new Set<string>());
  const answer = (values: Values) => {
    const given = fields.flatMap(([name, field], at) =>
      // A control can alter a default, and the server's words would then count as the person's.
      field.default != null && !edited.has(controlName(at))
        ? []
        : [[name, answerTo(field, controlName(at), values)]],
    );
    return settle(decision, { answer: Object.fromEntries(given) });
  };
  return (
    <section
      class="decision"
      aria-label="Question"
      onInput={(event) => edited.add((event.target as HTMLInputElement).name)}
    >
      <h2>{visible(decision.question ?? "")}</h2>
      {decision.link && <PageToVisit link={decision.link} />}
      <Form
        action={fields.length ? "Answer" : "Confirm"}
        cancel="Decline"
        onSubmit={answer}
        onCancel={decline.run}
      >
        {fields.map(([name, field], at) => (
          <SchemaField
            key={name}
            name={controlName(at)}
            title={name}
            field={field}
            required={form.required.includes(name)}
          />
        ))}
        {fields.length > 0 && (
          <p class="hint">Your answer goes to the tool server. Never put a password in it.</p>
        )}
        <Problem text={decline.error} />
      </Form>
    </section>
  );
}
