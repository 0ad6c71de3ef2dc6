import { useState } from "preact/hooks";
import { post, remove } from "../api";
import { Link, navigate } from "../router";
import { Confirm, DialogButton } from "../ui/DialogButton";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { Adding } from "./knowledge/Adding";
import { EditCollection } from "./knowledge/CollectionForms";
import { Documents } from "./knowledge/Documents";
import { Dependents } from "./parts/Dependents";
import "./knowledge/knowledge.css";
import { Results } from "./knowledge/Results";
import { SyncState, useCollections, useDescription } from "./knowledge/status";
import { plural } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { Missing } from "./parts/Missing";
import { Sheet } from "./parts/Sheet";
import { useSearch } from "./parts/useSearch";

export default function CollectionPage({ id }: { id: string }) {
  const { data, error, reload } = useCollections();
  const collection = data?.find((one) => one.id === id);
  const { q, field } = useSearch("Search this collection", { kept: true });
  const describe = useDescription();
  const [asked, setAsked] = useState(false);
  const sync = useAction(async () => {
    await post(`/collections/${id}/sync`);
    setAsked(true);
    await reload();
  });
  if (data && !collection) {
    return (
      <Missing what="collection">
        It may have been deleted. <Link to="/knowledge">See all collections</Link>
      </Missing>
    );
  }

  const facts = collection && [...describe(collection), collection.canonical && "canonical"];
  return (
    <Sheet
      title={collection?.name ?? "Collection"}
      back={["/knowledge", "Knowledge"]}
      hint={facts?.filter(Boolean).join(" · ")}
      actions={
        collection && (
          <>
            {(collection.source !== "library" ||
              collection.failed + collection.skipped + collection.partly_read > 0) && (
              <button type="button" aria-disabled={sync.busy} onClick={() => sync.run()}>
                {collection.source === "library" ? "Read again" : "Sync now"}
              </button>
            )}
            {collection.managed && (
              <>
                <DialogButton label="Edit" title={`Edit ${collection.name}`} class="button">
                  {(close) => (
                    <EditCollection collection={collection} onChange={reload} close={close} />
                  )}
                </DialogButton>
                <Confirm
                  label="Delete"
                  title={`Delete ${collection.name}?`}
                  class="button"
                  onConfirm={() => remove(`/collections/${id}`).then(() => navigate("/knowledge"))}
                  details={!collection.folder && <Dependents path={`/collections/${id}`} />}
                >
                  The collection is deleted for good
                  {collection.group_name && ", for the whole group"}.{" "}
                  {collection.folder ? "The folder is not touched." : "Files stay in the library."}
                </Confirm>
              </>
            )}
          </>
        )
      }
    >
      <Loaded from={{ data: collection, error }}>
        {(collection) => (
          <>
            <Problem text={sync.error} />
            {asked && collection.source !== "library" && (
              <p class="hint" role="status">
                What has changed at its source will appear here in a moment.
              </p>
            )}
            <SyncState of={collection} />
            {collection.is_missing && collection.documents > 0 && (
              <div class="actions">
                <span class="hint">If you deleted the files yourself:</span>
                <Confirm
                  label="Remove their documents"
                  title={`Remove ${plural(collection.documents, "document")}?`}
                  class="button"
                  onConfirm={() => remove(`/collections/${id}/missing`).then(reload)}
                >
                  Searches no longer find them. If the files come back, they are read again.
                </Confirm>
              </div>
            )}
            {collection.source === "library" && (collection.managed || !collection.canonical) && (
              <Adding collection={collection} onAdded={reload} />
            )}
            {field}
            {q ? (
              <Results q={q} only={id} />
            ) : (
              <Documents collection={collection} onChange={reload} />
            )}
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
