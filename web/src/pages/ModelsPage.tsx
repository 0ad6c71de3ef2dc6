import { useCallback } from "preact/hooks";
import { HOST_CHANGED } from "../Notices";
import { Link } from "../router";
import { useAccount } from "../ui/account";
import { useEvent } from "../ui/useEvent";
import { usePoll } from "../ui/usePoll";
import { useResource } from "../ui/useResource";
import { Artifacts } from "./models/Artifacts";
import { ModelRow } from "./models/ModelRow";
import { Modes } from "./models/Modes";
import "./models/models.css";
import { LongList } from "./models/LongList";
import { bytes } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import { useList } from "./parts/useList";

export default function ModelsPage() {
  const { admin } = useAccount();
  const models = useList("/models");
  const host = useResource(admin ? "/admin/host" : null);
  const reload = useCallback(
    () => Promise.all([models.reload(), host.reload()]),
    [models.reload, host.reload],
  );
  const profiles = models.data?.flatMap(({ profile }) => profile ?? []) ?? [];
  const underWay =
    profiles.some(({ state }) => state === "downloading" || state === "starting") ||
    host.data?.artifacts.some(({ download }) => download);
  usePoll(reload, { everyMs: underWay ? 1000 : 5000 });
  useEvent(HOST_CHANGED, reload);

  return (
    <Sheet
      title="Models"
      hint="Unless you pick a model for a chat, Freehold chooses among these."
      actions={
        <>
          <Link to="/usage" class="button">
            Usage
          </Link>
          {admin && (
            <Link to="/admin/models" class="button">
              Add or remove models
            </Link>
          )}
        </>
      }
    >
      {host.data && <IdleGpus names={host.data.idle_gpus} />}
      <Loaded from={models}>
        {(all) => (
          <LongList
            label="Search the models"
            items={all}
            first={20}
            empty={admin ? "There is no model yet." : "No model is granted to you. Ask your admin."}
          >
            {(model) => <ModelRow key={model.name} model={model} />}
          </LongList>
        )}
      </Loaded>
      {profiles.length > 0 && (
        <p class="hint">
          Freehold loads a model when it is needed, and stops it when it is idle. Keep loaded holds
          it for an hour.
          {host.data &&
            ` Loaded models share a memory budget of ${bytes(host.data.memory_budget_mib * 2 ** 20)}.`}
        </p>
      )}
      {admin && (
        <Loaded from={host}>
          {(found) => (
            <>
              <Modes host={found} />
              <Artifacts artifacts={found.artifacts} />
            </>
          )}
        </Loaded>
      )}
    </Sheet>
  );
}

function IdleGpus({ names }: { names: string[] }) {
  if (!names.length) return null;
  return (
    <p class="models-idle">
      No model uses {names.join(", ")}. Put a <code>llama-server</code> that is built for your GPU
      on the PATH, and Freehold will use it.
    </p>
  );
}
