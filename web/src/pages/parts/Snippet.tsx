import type { ComponentChildren } from "preact";
import { CopyButton } from "../../ui/CopyButton";

/** Stands in for a list that stays empty until something is set up in a file. */
export function Snippet(props: { title: string; text: string; children: ComponentChildren }) {
  return (
    <div class="sheet-snippet">
      <h2>{props.title}</h2>
      <p>{props.children}</p>
      <div>
        <pre tabIndex={0}>{props.text}</pre>
        <CopyButton text={props.text} label="Copy the example" />
      </div>
    </div>
  );
}
