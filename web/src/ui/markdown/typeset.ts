import temml from "temml";
import "temml/dist/Temml-Local.css";

/** Builds MathML nodes, since the page's content policy would drop the styles in markup. */
export function typeset(text: string, into: HTMLElement, displayMode: boolean) {
  try {
    temml.render(text, into, { displayMode, throwOnError: true, maxSize: [20, 200] });
  } catch {
    into.textContent = text;
  }
}
