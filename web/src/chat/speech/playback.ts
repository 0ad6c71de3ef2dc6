import { downloading, request } from "./requests";
import { wake } from "./wanted";

/** Resolves when the sound has ended, or is stopped. */
export async function play(file: ArrayBuffer, signal: AbortSignal) {
  const context = wake();
  const buffer = await context.decodeAudioData(file);
  if (signal.aborted) return;
  const source = new AudioBufferSourceNode(context, { buffer });
  const stop = () => source.stop();
  signal.addEventListener("abort", stop);
  source.connect(context.destination);
  await new Promise((resolve) => {
    source.onended = resolve;
    source.start();
  });
  signal.removeEventListener("abort", stop);
}

async function* eventsOf(response: Response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (reader) {
    const { done, value } = await reader.read().catch(() => ({ done: true, value: "" }));
    if (done) return;
    const frames = (rest + value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const [, name, data] = /^event: (\w+)\ndata: (.*)/s.exec(frame) ?? [];
      if (data) yield [name, JSON.parse(data)] as const;
    }
  }
}

const WAITING = "Waiting for the answer";
export const SPEAKING = "Speaking";

/** A run that is being read out, and how far that has got. */
export class Reading {
  turn = 0;
  saidAnything = false;

  constructor(readonly runId: string) {}

  /**
   * Plays each sentence as it comes, from the turn after the last one heard. With `converses`, it
   * stops at a question that can be answered aloud.
   */
  async go(signal: AbortSignal, show: (status: string) => void, converses = false) {
    show(WAITING);
    const response = await request(`/api/runs/${this.runId}/speech?after=${this.turn}`, { signal });
    let lull: number | undefined;
    for await (const [name, data] of eventsOf(response)) {
      clearTimeout(lull);
      signal.throwIfAborted();
      if (name === "end") return;
      if (name === "failure") throw new Error(data.message);
      if (name === "download") show(downloading(data.what));
      if (name === "waiting" && data.asks && converses) return;
      if (name === "waiting") show("Waiting for your decision above");
      if (name === "sentence") {
        this.turn = Math.max(this.turn, data.turn);
        this.saidAnything = true;
        show(SPEAKING);
        await play(Uint8Array.from(atob(data.mp3), (byte) => byte.charCodeAt(0)).buffer, signal);
        // The next sentence is usually here already, and the status must not flicker.
        lull = setTimeout(() => signal.aborted || show(WAITING), 300);
      }
    }
    clearTimeout(lull);
    throw new Error("The connection was lost while reading aloud.");
  }
}
