import { useEffect, useState } from "preact/hooks";
import { useDark } from "../theme";
import { Code } from "./Code";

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
      <img {...drawing} alt="Diagram" />
      <details>
        <summary>Diagram source</summary>
        {source}
      </details>
    </figure>
  );
}
