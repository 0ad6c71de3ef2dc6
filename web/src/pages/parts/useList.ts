import { useEffect, useMemo, useState } from "preact/hooks";
import { get } from "../../api";
import type { Page } from "../../types";
import { useResource } from "../../ui/useResource";

export type List<T> = ReturnType<typeof useList<T>>;

const after = (path: string, cursor: string) =>
  `${path}${path.includes("?") ? "&" : "?"}cursor=${encodeURIComponent(cursor)}`;

/** A paged list. A reload fetches as many pages as were shown, so the view keeps its place. */
export function useList<T>(path: string, { all = false } = {}) {
  const first = useResource<Page<T>>(path);
  const [wanted, setWanted] = useState({ path, pages: 1 });
  const [longer, setLonger] = useState<{ path: string; page?: Page<T>; error?: Error }>();
  const pages = wanted.path === path ? wanted.pages : 1;
  const loadedFor = useMemo(() => path, [first.data]);
  const stale = loadedFor !== path;
  const extended = !stale && Boolean(first.data?.next) && (all || pages > 1);

  useEffect(() => {
    let current = true;
    const follow = async (page: Page<T>) => {
      for (let have = 1; current && page.next && (all || have < pages); have++) {
        const { items, next } = await get<Page<T>>(after(path, page.next));
        page = { items: [...page.items, ...items], next };
      }
      if (current) setLonger({ path, page });
    };
    if (first.data && extended) {
      follow(first.data).catch((error) => current && setLonger((old) => ({ ...old, path, error })));
    }
    return () => {
      current = false;
    };
  }, [first.data, extended, all, pages, path]);

  const rest = extended && longer?.path === path ? longer : undefined;
  // The previous list may bridge a short wait, but must not pass for one that failed to load.
  const page = stale && first.error ? undefined : (rest?.page ?? first.data);
  return {
    data: page?.items,
    error: first.error ?? rest?.error,
    reload: first.reload,
    more: page?.next ? () => setWanted({ path, pages: pages + 1 }) : undefined,
  };
}
