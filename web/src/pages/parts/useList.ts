import { useEffect, useMemo, useState } from "preact/hooks";
import { get } from "../../api";
import type { ItemOf } from "../../routes";
import { useResource } from "../../ui/useResource";

interface Page<T> {
  items: T[];
  next: string | null;
}

export interface List<T> {
  data: T[] | undefined;
  error: Error | undefined;
  reload: () => Promise<void>;
  more: (() => void) | undefined;
}

const after = (path: string, cursor: string) =>
  `${path}${path.includes("?") ? "&" : "?"}cursor=${encodeURIComponent(cursor)}`;

/** A paged list. A reload fetches as many pages as were shown, so the view keeps its place. */
export function useList<P extends string>(path: P, { all = false } = {}): List<ItemOf<P>> {
  type T = ItemOf<P>;
  const first = useResource<string>(path) as Omit<List<T>, "data" | "more"> & { data?: Page<T> };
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
        const { items, next } = (await get(after(path, page.next))) as Page<T>;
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
