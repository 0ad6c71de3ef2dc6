import { useState } from "preact/hooks";
import type { FileType } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { useResource } from "../../ui/useResource";
import { bytes } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { inApi, typeOf } from "./addresses";
import { FileText } from "./FileText";
import { isPicture, Picture } from "./Pictures";
import "./files.css";

interface Source {
  name: string;
  size: number;
  url: string;
}

export const contentOf = (id: string) => `/api/files/${id}/content`;
export const downloadOf = (url: string) => `${url}${url.includes("?") ? "&" : "?"}download=true`;

function Player({ url, isVideo }: { url: string; isVideo: boolean }) {
  const [broken, setBroken] = useState(false);
  const media = { class: "files-media", src: url, onError: () => setBroken(true) };
  if (broken) return <p class="sheet-empty">This browser cannot play it.</p>;
  return isVideo ? <video controls playsInline {...media} /> : <audio controls {...media} />;
}

function Content({ name, size, url, type }: Source & { type: FileType }) {
  const [wantsText, setWantsText] = useState(false);
  const family = type.media_type.split("/")[0];
  if (!size) return <p class="sheet-empty">This file is empty.</p>;
  if (isPicture(type)) {
    return (
      <>
        <Picture name={name} url={url} type={type} />
        {wantsText ? (
          <FileText url={url} />
        ) : (
          <div class="actions">
            <button type="button" onClick={() => setWantsText(true)}>
              Read its text
            </button>
          </div>
        )}
      </>
    );
  }
  return (
    <>
      {(family === "audio" || family === "video") && (
        <Player url={url} isVideo={family === "video"} />
      )}
      <FileText url={url} />
    </>
  );
}

type TypePath = `/files/${string}` | `/chats/${string}/workspace/type?${string}`;

function Preview(source: Source) {
  const { size, url } = source;
  const type = useResource(inApi(typeOf(url)) as TypePath);
  return (
    <>
      <div class="actions">
        <a class="button" href={downloadOf(url)} download>
          Download
        </a>
        {type.data?.media_type === "application/pdf" && (
          <a class="button" href={url} target="_blank" rel="noopener">
            Open the PDF in a new tab
          </a>
        )}
        <span class="hint">
          {type.data && `${type.data.type_name} · `}
          {bytes(size)}
        </span>
      </div>
      <Loaded from={type}>{(found) => <Content {...source} type={found} />}</Loaded>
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
    <a class="button quiet" href={downloadOf(url)} download aria-label={`Download ${name}`}>
      Download
    </a>
  );
}
