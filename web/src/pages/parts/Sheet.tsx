import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { Link } from "../../router";
import { Icon } from "../../ui/Icon";
import { useTitle } from "../../ui/useTitle";
import "./sheet.css";

interface Props {
  title: string;
  hint?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

/** The frame of a page: it scrolls, and has the heading. */
export function Sheet(props: Props & { back?: [to: string, label: string] }) {
  const { title, hint, actions, back, children } = props;
  useTitle(title);
  return (
    <div class="sheet">
      <div class="sheet-body">
        {back && (
          <Link to={back[0]} class="button quiet sheet-back">
            <Icon name="previous" />
            {back[1]}
          </Link>
        )}
        <div class="sheet-head">
          <div>
            <h1>{title}</h1>
            {hint && <p class="hint">{hint}</p>}
          </div>
          {actions && <div class="actions">{actions}</div>}
        </div>
        {children}
      </div>
    </div>
  );
}

export function Section({ title, hint, actions, children }: Props) {
  const id = useId();
  return (
    <section class="sheet-section" aria-labelledby={id}>
      <div class="sheet-head">
        <div>
          <h2 id={id}>{title}</h2>
          {hint && <p class="hint">{hint}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

export function Figures({ values }: { values: Record<string, string> }) {
  return (
    <dl class="sheet-figures">
      {Object.entries(values).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export type Tone = "good" | "wary" | "bad";

export function Tag(props: { tone?: Tone; children: ComponentChildren }) {
  return (
    <span class="sheet-tag" data-tone={props.tone}>
      {props.children}
    </span>
  );
}
