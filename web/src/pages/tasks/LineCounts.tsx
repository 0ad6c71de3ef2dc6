import { count } from "../parts/format";

export function LineCounts({ added, removed }: { added: number; removed: number }) {
  return (
    <span class="task-counts">
      <ins>+{count(added)}</ins> <del>−{count(removed)}</del>
    </span>
  );
}
