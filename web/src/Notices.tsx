import { post } from "./api";
import { useLists } from "./chat/finding/lists";
import { Link } from "./router";
import { Download } from "./ui/Download";
import { useAction } from "./ui/useAction";
import { useEvent } from "./ui/useEvent";
import { usePoll } from "./ui/usePoll";
import { useResource } from "./ui/useResource";

export const HOST_CHANGED = "freehold:host";

export function Notices({ offline }: { offline: boolean }) {
  const { data, reload } = useResource("/status");
  // The mode can also be switched from a terminal, or by another admin.
  usePoll(reload, { everyMs: data?.starting || data?.download ? 1000 : 10_000 });
  const { options } = useLists();
  useEvent(HOST_CHANGED, () => Promise.all([reload(), options.reload()]));
  const upgrade = useAction(() => post("/admin/host/upgrade").then(reload));
  const { failed = 0, paused = 0 } = useLists().inbox.data ?? {};

  return (
    <div class="notices" role="status">
      {offline && <p>Offline. This page will catch up when Freehold can be reached again.</p>}
      {data?.download ? (
        <Download
          of={data.download}
          more={data.starting ? "Messages will wait for it." : "You can keep chatting meanwhile."}
        />
      ) : (
        data?.starting && <p>Getting the model ready. Messages will wait for it.</p>
      )}
      {data?.notices.map((notice) => (
        <p key={notice}>{notice}</p>
      ))}
      {data?.upgrade && (
        <p>
          A better model can run on this machine: {data.upgrade.title}, a download of about{" "}
          {data.upgrade.gigabytes} GB. If the hub refuses it, Freehold tries SmolLM3.{" "}
          <button type="button" aria-disabled={upgrade.busy} onClick={() => upgrade.run()}>
            Download and switch
          </button>{" "}
          {upgrade.error}
        </p>
      )}
      {failed + paused > 0 && (
        <p class="grave">
          {failed > 0 && (
            <Link to="/inbox?state=failed">
              {failed} unattended {failed > 1 ? "runs have" : "run has"} failed.
            </Link>
          )}{" "}
          {paused > 0 && (
            <Link to="/schedules">
              {paused}{" "}
              {paused > 1 ? "schedules have paused themselves" : "schedule has paused itself"}.
            </Link>
          )}
        </p>
      )}
      {data && data.mode !== "compute" && (
        <p class="calm">
          The host is in <Link to="/models">{data.mode} mode</Link>. Work may wait.
        </p>
      )}
    </div>
  );
}
