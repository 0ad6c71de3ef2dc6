/** All of speech that is part of the first load. */

export type Wanted = "dictation" | "voice" | { read: string };

export const SPEECH_WANTED = "freehold:speech";

/** `talking` carries voice mode from the page of a new chat to that chat's own. */
export const shared: { context?: AudioContext; talking?: boolean } = {};

/** Safari makes no sound unless this happens in the click itself. */
export function wake() {
  shared.context ??= new AudioContext();
  shared.context.resume();
  return shared.context;
}

export function want(detail: Wanted) {
  wake();
  dispatchEvent(new CustomEvent(SPEECH_WANTED, { detail }));
}
