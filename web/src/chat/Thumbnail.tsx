import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Attachment } from "../types";

const FORMATS = "a?png|jpe?g|gif|webp|hei[cf]|avif|tiff?|bmp";
const PICTURE_TYPE = new RegExp(`^image/(?:${FORMATS})$`);
const PICTURE_NAME = new RegExp(`\\.(?:${FORMATS})$`, "i");

/** Older messages do not record the types of their files. */
export const isPicture = ({ name, media_type = "" }: Attachment) =>
  PICTURE_TYPE.test(media_type) || PICTURE_NAME.test(name);

export const thumbnailOf = (file: Attachment, size: number) =>
  `/api/files/${file.id}/thumbnail?size=${size}`;

interface Props {
  file: Attachment;
  /** The longest side, in pixels. */
  size: number;
  alt: string;
  /** Shown if the picture is damaged or has been deleted. */
  fallback?: VNode;
}

export function Thumbnail({ file, size, alt, fallback }: Props) {
  const [failed, setFailed] = useState(false);
  if (failed) return fallback ?? null;
  return (
    <img src={thumbnailOf(file, size)} alt={alt} loading="lazy" onError={() => setFailed(true)} />
  );
}
