import { chatsChanged, useLists } from "../chat/finding/lists";
import { navigate, useQuery } from "../router";
import { DialogButton } from "../ui/DialogButton";
import { Entities } from "./memory/Entities";
import { MemoryForm } from "./memory/MemoryForm";
import { MemoryRows } from "./memory/MemoryRows";
import "./memory/memory.css";
import { Sheet } from "./parts/Sheet";
import { Switch } from "./parts/Switch";
import { useSearch } from "./parts/useSearch";

const VIEWS = {
  verified: "Verified",
  proposed: "Proposed",
  superseded: "Superseded",
  rejected: "Rejected",
  expired: "Expired",
  entities: "Entities",
};
type View = keyof typeof VIEWS;

function Found({ view, waiting }: { view: View; waiting: number }) {
  const { q, field } = useSearch("Search memories", { kept: true });
  const options = { ...VIEWS, ...(waiting > 0 && { proposed: `Proposed (${waiting})` }) };
  const none =
    view === "verified"
      ? "Nothing is remembered yet. Add a fact here, or ask in a chat to have one remembered."
      : `No memory is ${view}.`;
  return (
    <>
      {field}
      {q ? (
        <MemoryRows
          path={`/memories?${new URLSearchParams({ q, limit: "20" })}`}
          empty={`No memory matches “${q}”.`}
        />
      ) : (
        <>
          <Switch
            label="View"
            options={options}
            value={view}
            onChange={(chosen) => navigate(`/memory?view=${chosen}`, { replace: true })}
          />
          {view === "entities" ? (
            <Entities />
          ) : (
            <MemoryRows key={view} path={`/memories?status=${view}`} empty={none} />
          )}
        </>
      )}
    </>
  );
}

export default function MemoriesPage() {
  const asked = useQuery("view") ?? "";
  const view = Object.hasOwn(VIEWS, asked) ? (asked as View) : "verified";
  const waiting = useLists().proposedMemories.data?.items.length ?? 0;
  const showSaved = () => {
    if (view !== "verified" && view !== "entities") navigate("/memory", { replace: true });
    chatsChanged();
  };
  return (
    <Sheet
      title="Memory"
      hint="Facts that agents recall in your chats. You decide what lasts."
      actions={
        <DialogButton label="Add a memory" title="Add a memory" class="primary">
          {(close) => <MemoryForm onSaved={showSaved} close={close} />}
        </DialogButton>
      }
    >
      {/* Following an entity from a search's results leaves that search. */}
      <Found key={useQuery("entity")} view={view} waiting={waiting} />
    </Sheet>
  );
}
