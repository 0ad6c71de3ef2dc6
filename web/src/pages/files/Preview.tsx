import { useEffect, useState } from "preact/hooks";
import { reach } from "../../transfer";
import { DialogButton } from "../../ui/DialogButton";
import { bytes } from "../parts/format";
import { Loaded, type Resource } from "../parts/Loaded";
import "./files.css";

const TEXT_LIMIT = 128 * 1024;
const MEDIA = /^(image\/(?!svg)|audio\/|video\/|application\/pdf)/;

interface Source {
  name: string;
  size: number;
  url: string;
}

interface Sample {
  kind: "image" | "audio" | "video" | "pdf" | "text" | "binary";
  text?: string;
}

export const contentOf = (id: string) => `/api/files/${id}/content`;
export const downloadOf = (url: string) => `${url}${url.includes("?") ? "&" : "?"}download=true`;

/** The server decides what is safe to show as media. All else is text, or nothing. */
async function sample({ url, size }: Source): Promise<Sample> {
  // No range of an empty file exists.
  if (!size) return { kind: "text", text: "" };
  const headers = { Range: `bytes=0-${TEXT_LIMIT - 1}` };
  const response = await reach(url, { headers, cache: "no-store" });
  const type = response.headers.get("Content-Type") ?? "";
  if (MEDIA.test(type)) {
    await response.body?.cancel();
    return { kind: type.startsWith("application") ? "pdf" : (type.slice(0, 5) as Sample["kind"]) };
  }
  // As a stream, so that a character cut by the range is left out.
  const text = new TextDecoder().decode(await response.arrayBuffer(), { stream: true });
  return text.includes("\0") ? { kind: "binary" } : { kind: "text", text };
}

function Content({ kind, text, name, size, url }: Sample & Source) {
  const [broken, setBroken] = useState(false);
  const media = { class: "files-media", src: url, onError: () => setBroken(true) };
  if (broken || kind === "binary") return <p class="sheet-empty">This file has no preview.</p>;
  if (kind === "image") return <img alt={name} {...media} />;
  if (kind === "audio") return <audio controls {...media} />;
  if (kind === "video") return <video controls playsInline {...media} />;
  if (kind === "pdf") {
    return (
      <p class="sheet-empty">
        <a href={url} target="_blank" rel="noopener">
          Open the PDF in a new tab
        </a>
      </p>
    );
  }
  if (!text) return <p class="sheet-empty">This file is empty.</p>;
  return (
    <>
      <pre class="sheet-text">{text}</pre>
      {size > TEXT_LIMIT && <p class="hint">These are the first {bytes(TEXT_LIMIT)}.</p>}
    </>
  );
}

function Preview({ name, size, url }: Source) {
  const [state, setState] = useState<Resource<Sample>>({});
  useEffect(() => {
    sample({ name, size, url }).then(
      (data) => setState({ data }),
      (error) => setState({ error }),
    );
  }, [name, size, url]);
  return (
    <>
      <div class="actions">
        <a class="button" href={downloadOf(url)} download={name}>
          Download
        </a>
        <span class="hint">{bytes(size)}</span>
      </div>
      <Loaded from={state}>{(found) => <Content {...found} {...{ name, size, url }} />}</Loaded>
    </>
  );
}

/** A file's name, which opens its preview. */
export function PreviewButton(source: Source) {
  return (
    <DialogButton label={source.name} title={source.name} class="sheet-link" wide>
      {() => <Preview {...source} />}
    </DialogButton>
  );
}

export function Download({ name, url }: { name: string; url: string }) {
  return (
    <a class="button quiet" href={downloadOf(url)} download={name} aria-label={`Download ${name}`}>
      Download
    </a>
  );
}
