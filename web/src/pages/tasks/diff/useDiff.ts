import { useEffect, useState } from "preact/hooks";
import { failure } from "../../../api";
import { fetchOrThrow } from "../../../transfer";
import type { Resource } from "../../parts/Loaded";
import { type FileDiff, filesOf } from "./parse";

export const MAX_READ = 16 * 1024 ** 2;

export interface Diff {
  files: FileDiff[];
  /** There was more than `MAX_READ`. */
  cut: boolean;
}

async function read(url: string, signal: AbortSignal): Promise<Diff> {
  const reader = (await fetchOrThrow(url, { signal })).body?.getReader();
  const decoder = new TextDecoder();
  let text = "";
  for (let size = 0; reader; ) {
    const { value } = await reader.read().catch(() => {
      throw failure(0);
    });
    if (!value) break;
    text += decoder.decode(value.subarray(0, MAX_READ - size), { stream: true });
    size += value.length;
    if (size > MAX_READ) {
      await reader.cancel();
      const files = filesOf(text);
      files.at(-1)?.notes.push("cut short here");
      return { files, cut: true };
    }
  }
  return { files: filesOf(text), cut: false };
}

export function useDiff(url: string) {
  const [state, setState] = useState<Resource<Diff>>({});
  useEffect(() => {
    const leaving = new AbortController();
    read(url, leaving.signal).then(
      (data) => setState({ data }),
      (error) => leaving.signal.aborted || setState({ error }),
    );
    return () => leaving.abort();
  }, [url]);
  return state;
}
