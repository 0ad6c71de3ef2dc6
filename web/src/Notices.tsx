import { useEffect } from "preact/hooks";
import type { Status } from "./types";
import { useResource } from "./ui/useResource";

export function Notices({ offline }: { offline: boolean }) {
  const { data, reload } = useResource<Status>("/status");
  useEffect(() => {
    if (!data?.starting) return;
    const timer = setInterval(reload, 1000);
    return () => clearInterval(timer);
  }, [data?.starting, reload]);

  return (
    <div class="notices" role="status">
      {offline && <p>Offline. This page will catch up when Freehold can be reached again.</p>}
      {data?.download ? (
        <label>
          Downloading {data.download.title}: {Math.round(data.download.done / 1e6)} of{" "}
          {Math.round(data.download.total / 1e6)} MB. Messages will wait for it.
          <progress value={data.download.done} max={data.download.total} />
        </label>
      ) : (
        data?.starting && <p>Getting the model ready. Messages will wait for it.</p>
      )}
      {data?.notices.map((notice) => (
        <p key={notice}>{notice}</p>
      ))}
    </div>
  );
}
