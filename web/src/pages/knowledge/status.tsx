/** What is said of a collection, in the list and on its page. */

import { useLists } from "../../chat/finding/lists";
import type { Collection } from "../../types";
import { Problem } from "../../ui/Problem";
import { usePoll } from "../../ui/usePoll";
import { count, plural } from "../parts/format";
import { useList } from "../parts/useList";

const SOURCES = { library: "", folder: "follows a folder", paperless: "follows Paperless-ngx" };

export function useCollections() {
  const collections = useList("/collections");
  const busy = collections.data?.some(({ pending }) => pending);
  // A source can bring new documents at any time.
  usePoll(collections.reload, { everyMs: busy ? 1000 : 5000 });
  return collections;
}

export function useDescription() {
  const projects = useLists().projects.data?.items;
  return ({ project_id, group_name, source, folder, documents }: Collection) => {
    const project = projects?.find(({ id }) => id === project_id)?.name ?? "";
    const audience = project_id ? `for the project ${project}` : "only for you";
    return [
      plural(documents, "document"),
      group_name ? `for the group ${group_name}` : audience,
      folder ? `follows ${folder}` : SOURCES[source],
    ].filter(Boolean);
  };
}

export function SyncState({ of }: { of: Collection }) {
  const { documents, candidates, problem } = of;
  const pending = of.pending - candidates;
  return (
    <>
      {pending > 0 && (
        <label class="hint knowledge-progress">
          Indexing: {count(documents - pending)} of {count(documents)} done
          <progress value={documents - pending} max={documents} />
        </label>
      )}
      {candidates > 0 && (
        <p class="hint">Pictures and recordings still to look through: {count(candidates)}</p>
      )}
      <Problem text={problem} />
    </>
  );
}
