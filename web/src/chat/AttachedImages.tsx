import type { Attachment } from "../types";
import { isPicture, Thumbnail, thumbnailOf } from "./Thumbnail";
import "./attached-images.css";

/** The images among the attachments of a person's message. */
export function AttachedImages({ files }: { files: Attachment[] }) {
  const images = files.filter(isPicture);
  if (!images.length) return null;
  return (
    <div class="attached-images">
      {images.map((file) => (
        <a key={file.id} href={thumbnailOf(file, 2048)} target="_blank" rel="noopener">
          <Thumbnail file={file} size={768} alt={file.name} />
        </a>
      ))}
    </div>
  );
}
