import { useState } from "preact/hooks";
import type { Attachment } from "../types";
import "./attached-images.css";

const IMAGE = /\.(?:png|jpe?g|gif|webp)$/i;

function Preview({ file }: { file: Attachment }) {
  // The file's chip is still there if the image is damaged or has been deleted.
  const [failed, setFailed] = useState(false);
  const link = `/api/files/${file.id}/content`;
  return failed ? null : (
    <img src={link} alt={file.name} loading="lazy" onError={() => setFailed(true)} />
  );
}

/** The images among the attachments of a person's message. */
export function AttachedImages({ files }: { files: Attachment[] }) {
  const images = files.filter(({ name }) => IMAGE.test(name));
  if (!images.length) return null;
  return (
    <div class="attached-images">
      {images.map((file) => (
        <Preview key={file.id} file={file} />
      ))}
    </div>
  );
}
