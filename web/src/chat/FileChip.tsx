import type { Attachment } from "../types";
import { Icon, IconButton } from "../ui/Icon";
import { visible } from "./Arguments";
import { isPicture, Thumbnail } from "./Thumbnail";
import type { Upload } from "./useUploads";

function size(bytes: number) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function FileChip({ file, onRemove }: { file: Attachment; onRemove?: () => void }) {
  const icon = <Icon name="file" />;
  return (
    <li class="file-chip">
      {/* A message that has been sent shows its pictures above, and larger. */}
      {onRemove && isPicture(file) ? (
        <Thumbnail file={file} size={160} alt="" fallback={icon} />
      ) : (
        icon
      )}
      <a class="clipped" href={`/api/files/${file.id}/content`} target="_blank" rel="noopener">
        {visible(file.name)}
      </a>
      <span class="hint">{size(file.size)}</span>
      {onRemove && <IconButton icon="close" label={`Remove ${file.name}`} onClick={onRemove} />}
    </li>
  );
}

export function UploadChip({ upload, onRemove }: { upload: Upload; onRemove: () => void }) {
  return (
    <li class="file-chip" data-failed={Boolean(upload.error)}>
      <Icon name="file" />
      <span class="clipped">{visible(upload.name)}</span>
      {upload.error ? (
        <span role="alert">{upload.error}</span>
      ) : (
        <progress aria-label={`Uploading ${upload.name}`} value={upload.share} />
      )}
      <IconButton icon="close" label={`Remove ${upload.name}`} onClick={onRemove} />
    </li>
  );
}
