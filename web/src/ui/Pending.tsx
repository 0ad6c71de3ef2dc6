import { Problem } from "./Problem";

/** Stands in for something that is still loading, or could not be loaded. */
export function Pending({ error, text }: { error?: { message: string }; text?: string }) {
  if (error) return <Problem text={error.message} />;
  return (
    <p class="hint pending" role="status">
      {text ?? "Loading…"}
    </p>
  );
}
