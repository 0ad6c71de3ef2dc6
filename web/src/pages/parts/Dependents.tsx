import { useResource } from "../../ui/useResource";
import { plural } from "./format";
import { Loaded } from "./Loaded";

/** Names what else goes when the file or collection at `path` is deleted. */
export function Dependents({ path }: { path: `/${"files" | "collections"}/${string}` }) {
  return (
    <Loaded from={useResource(`${path}/dependents`)}>
      {({ documents, total, of_others, projects }) => (
        <>
          {total > 0 && (
            <>
              <p>
                This also deletes {plural(total, "document")}
                {of_others > 0 && `, of which other people added ${of_others}`}:
              </p>
              <ul>
                {documents.map(({ title, collection, added_by, is_only_copy }, position) => (
                  <li key={position}>
                    {title}, in {collection}
                    {added_by && `, added by ${added_by}`}
                    {is_only_copy && ". This is its only copy"}
                  </li>
                ))}
                {total > documents.length && <li>{total - documents.length} not shown here</li>}
              </ul>
            </>
          )}
          {projects.length > 0 && <p>It is taken out of these projects: {projects.join(", ")}.</p>}
        </>
      )}
    </Loaded>
  );
}
