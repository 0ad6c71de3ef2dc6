import { Link } from "../router";
import { useAccount } from "../ui/account";
import { DialogButton } from "../ui/DialogButton";
import { Problem } from "../ui/Problem";
import { usePoll } from "../ui/usePoll";
import { useResource } from "../ui/useResource";
import { Adding } from "./knowledge/Adding";
import { NewCollection } from "./knowledge/CollectionForms";
import "./knowledge/knowledge.css";
import { Results } from "./knowledge/Results";
import { SyncState, useCollections, useDescription } from "./knowledge/status";
import { count } from "./parts/format";
import { Row, Rows } from "./parts/Rows";
import { Sheet, Tag } from "./parts/Sheet";
import { useSearch } from "./parts/useSearch";

export default function KnowledgePage() {
  const { q, field } = useSearch("Search documents", { kept: true });
  const collections = useCollections();
  const overview = useResource("/knowledge");
  const problem = overview.data?.problem;
  const busy = collections.data?.some(({ pending }) => pending);
  usePoll(overview.reload, { wanted: Boolean(busy || problem) });
  const { admin } = useAccount();
  const describe = useDescription();

  return (
    <Sheet
      title="Knowledge"
      hint="Documents that you and your agents can search. Answers cite them."
      actions={
        <>
          {admin && (
            <DialogButton label="Connect a folder" title="Connect a folder" class="button">
              {(close) => <NewCollection close={close} connects />}
            </DialogButton>
          )}
          <DialogButton label="New collection" title="New collection" class="button">
            {(close) => <NewCollection close={close} />}
          </DialogButton>
        </>
      }
    >
      {field}
      <Problem text={problem && `New passages are found only by their words for now. ${problem}`} />
      {q && <Results q={q} collections={collections.data} />}
      <div class="sheet-part" hidden={Boolean(q)}>
        <Adding onAdded={collections.reload} />
        <Rows list={collections} empty="No collections yet. Add a document to begin one.">
          {(one) => (
            <Row
              key={one.id}
              title={
                <Link to={`/knowledge/${one.id}`} class="sheet-link">
                  {one.name}
                </Link>
              }
              tags={
                <>
                  {one.canonical && <Tag tone="good">Canonical</Tag>}
                  {one.data_class === "local-only" && <Tag tone="wary">Local only</Tag>}
                  {one.failed > 0 && <Tag tone="bad">{count(one.failed)} could not be read</Tag>}
                </>
              }
              facts={describe(one)}
              below={<SyncState of={one} />}
            />
          )}
        </Rows>
      </div>
    </Sheet>
  );
}
