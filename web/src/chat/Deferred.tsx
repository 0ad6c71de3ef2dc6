export function Deferred({ reason, onStop }: { reason: string; onStop?: () => void }) {
  return (
    <div class="deferred" role="status">
      <p>
        <strong>This is waiting, and will go on by itself.</strong> {reason}
      </p>
      {onStop && (
        <button type="button" onClick={onStop}>
          Stop waiting
        </button>
      )}
    </div>
  );
}
