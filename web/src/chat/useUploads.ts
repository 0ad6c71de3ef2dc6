import { useEffect, useRef, useState } from "preact/hooks";
import { newKey } from "../api";
import { upload as transfer } from "../transfer";
import type { Attachment, DataClass } from "../types";
import { type Dropped, isFromFolder } from "../ui/dropped";

const MAX_FROM_FOLDERS = 20;

export interface Upload {
  key: string;
  name: string;
  share: number;
  error?: string;
}

/** Files on their way to the library. One that fails stays listed until it is dismissed. */
export function useUploads(dataClass: DataClass, onStored: (file: Attachment) => void) {
  const [uploads, setUploads] = useState<Upload[]>([]);
  const requests = useRef(new Map<string, AbortController>()).current;
  useEffect(
    () => () => {
      for (const request of requests.values()) request.abort();
    },
    [requests],
  );

  const dismiss = (key: string) => {
    requests.get(key)?.abort();
    requests.delete(key);
    setUploads((all) => all.filter((upload) => upload.key !== key));
  };

  const start = (file: File) => {
    const key = newKey();
    const update = (changes: Partial<Upload>) =>
      setUploads((all) =>
        all.map((upload) => (upload.key === key ? { ...upload, ...changes } : upload)),
      );
    setUploads((all) => [...all, { key, name: file.name, share: 0 }]);
    const request = new AbortController();
    requests.set(key, request);
    const watch = { onProgress: (share: number) => update({ share }), signal: request.signal };
    transfer("/files", file, { data_class: dataClass }, watch).then(
      ({ id, name, size, media_type }) => {
        onStored({ id, name, size, media_type });
        dismiss(key);
      },
      (error) => update({ error: error.message }),
    );
  };

  const addDropped = ({ files, problem }: Dropped) => {
    const many = files.filter(isFromFolder).length;
    const isTooMany = many > MAX_FROM_FOLDERS;
    const error = isTooMany
      ? `It has ${many} files, too many for a message. Add it on the Knowledge page, and ask here.`
      : problem;
    if (error) setUploads((all) => [...all, { key: newKey(), name: "Folder", share: 0, error }]);
    files.filter((file) => !isTooMany || !isFromFolder(file)).forEach(start);
  };

  return {
    uploads,
    dismiss,
    addDropped,
    add: (files?: FileList | null) => [...(files ?? [])].forEach(start),
  };
}
