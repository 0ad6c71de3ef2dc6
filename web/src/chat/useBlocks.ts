import { useRef } from "preact/hooks";
import type { Run } from "../types";

const RUNS_PER_BLOCK = 5;

/**
 * Runs in numbered blocks, which the browser skips while they are out of view. Watching each run
 * by itself would cost more than it saves.
 */
export function useBlocks<R extends Run>(runs: R[]): [number, R[]][] {
  // Counted from the first run that was loaded, so that older pages move no run to another block.
  const first = useRef<R>(undefined);
  first.current ??= runs[0];
  const origin = runs.findIndex((run) => run.parent_id === first.current?.parent_id);
  const blocks = new Map<number, R[]>();
  for (const [at, run] of runs.entries()) {
    const number = Math.floor((at - origin) / RUNS_PER_BLOCK);
    if (!blocks.get(number)?.push(run)) blocks.set(number, [run]);
  }
  return [...blocks];
}
