import { useEffect, useRef, useState } from "preact/hooks";
import { failure, newKey } from "../api";
import type { Attachment, DataClass } from "../types";

const LARGEST = 512 << 20;

export interface Upload {
  key: string;
  name: string;
  share: number;
  error?: string;
}

/** Files on their way to the library. One that fails stays listed until it is dismissed. */
export function useUploads(dataClass: DataClass, onStored: (file: Attachment) => void) {
  const [uploads, setUploads] = useState<Upload[]>([]);
  const requests = useRef(new Map<string, XMLHttpRequest>()).current;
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
    if (file.size > LARGEST) return update({ error: "A file can have at most 512 MiB." });

    const form = new FormData();
    form.set("data_class", dataClass);
    form.set("file", file);
    // `fetch` cannot report an upload's progress.
    const request = new XMLHttpRequest();
    requests.set(key, request);
    request.open("POST", "/api/files");
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => update({ share: loaded / total });
    request.onerror = () => update({ error: failure(0).message });
    request.onload = () => {
      if (request.status >= 300)
        return update({ error: failure(request.status, request.response).message });
      const { id, name, size } = request.response;
      onStored({ id, name, size });
      dismiss(key);
    };
    request.send(form);
  };

  return { uploads, dismiss, add: (files?: FileList | null) => [...(files ?? [])].forEach(start) };
}
