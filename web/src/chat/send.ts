/** Sends a message under an idempotency key, and returns the run that it started. */
export type Send = (
  message: { text: string; files: string[] },
  key: string,
) => Promise<{ chat_id: string; run_id: string }>;
