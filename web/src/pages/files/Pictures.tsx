import { useState } from "preact/hooks";
import type { FileType } from "../../types";
import { Icon, type IconName } from "../../ui/Icon";
import { viewOf } from "./addresses";
import "./files.css";

const ICONS: [RegExp, IconName][] = [
  [/^(audio|video)\//, "speaker"],
  [/^message\/|mbox|outlook/, "inbox"],
  [/^application\/zip/, "archive"],
];

export const isPicture = ({ media_type }: FileType) => /^image\/(?!svg)/.test(media_type);

/** A small picture for a row, or an icon if the file is none or cannot be shown. */
export function Thumbnail({ url, type }: { url: string; type: FileType }) {
  const [failed, setFailed] = useState(false);
  if (isPicture(type) && !failed) {
    const src = viewOf(url, "thumbnail", { size: "128" });
    return (
      <img
        class="files-thumbnail"
        alt=""
        loading="lazy"
        src={src}
        onError={() => setFailed(true)}
      />
    );
  }
  return (
    <span class="files-thumbnail">
      <Icon name={ICONS.find(([kind]) => kind.test(type.media_type))?.[1] ?? "file"} />
    </span>
  );
}

export function Picture({ name, url, type }: { name: string; url: string; type: FileType }) {
  const [failures, setFailures] = useState(0);
  const scaled = viewOf(url, "thumbnail", { size: "1600" });
  // A GIF would stand still if it were scaled. A browser may show what the server cannot.
  const src = (type.media_type === "image/gif" ? [url] : [scaled, url])[failures];
  if (src) {
    return (
      <img class="files-media" alt={name} src={src} onError={() => setFailures(failures + 1)} />
    );
  }
  return (
    <p class="sheet-empty">
      <Icon name="file" /> This picture cannot be shown.
    </p>
  );
}
