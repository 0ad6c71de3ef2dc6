import { useEffect, useState } from "preact/hooks";
import { useDark } from "../theme";
import { Code } from "./Code";

/** Below this scale the labels cannot be read, so a wide diagram scrolls instead. */
const SMALLEST = 0.65;

export function Diagram({ text }: { text: string }) {
  const dark = useDark();
  const [drawing, setDrawing] = useState<{ src: string; width: number } | null>();
  useEffect(() => {
    import("./draw").then(({ draw }) => draw(text, dark)).then(setDrawing, () => setDrawing(null));
  }, [text, dark]);

  const source = <Code text={text} language="" />;
  if (drawing === undefined) return source;
  if (drawing === null)
    return (
      <>
        {source}
        <p class="hint">This diagram could not be drawn.</p>
      </>
    );
  return (
    <figure class="diagram">
      <div tabIndex={0}>
        <img {...drawing} alt="Diagram" style={{ minWidth: `${drawing.width * SMALLEST}px` }} />
      </div>
      <details>
        <summary>Diagram source</summary>
        {source}
      </details>
    </figure>
  );
}
