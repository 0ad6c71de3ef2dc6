import { wake } from "./wanted";

const TICK_MS = 50;
const QUIET = 0.004;
/** A pause of this length ends what someone says. */
const PAUSE_MS = 1200;
/** How much is kept from before speech is noticed. It is less than a pause, so no end is cut off. */
const LEAD_IN_MS = 700;
/** Sound for this long, less half of its gaps, interrupts an answer. */
const INTERRUPTING_MS = 400;
/** Stray sounds for this long are the answer's echo, and not the start of a sentence. */
const ECHO_MS = 3000;

/** A recording that was begun while an answer played. */
export interface Opening {
  stop: () => Promise<Blob>;
  began: number;
  /** When there last was a loud sound. */
  heard: number;
  interrupts: boolean;
}

const REFUSALS: Record<string, string> = {
  NotAllowedError: "The microphone is blocked. Allow it for this site in the browser, and retry.",
  NotFoundError: "This device has no microphone.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

/** It is let go when the signal is aborted. */
export async function openMicrophone(signal: AbortSignal) {
  if (!navigator.mediaDevices)
    throw new Error("Browsers allow a microphone only over HTTPS, or at localhost.");
  const stream = await navigator.mediaDevices
    .getUserMedia({ audio: { echoCancellation: true, noiseSuppression: true } })
    .catch((error: Error) => {
      throw new Error(REFUSALS[error.name] ?? `The microphone failed: ${error.message}`);
    });
  const microphone = new Microphone(stream, signal);
  if (signal.aborted) microphone.close();
  signal.addEventListener("abort", () => microphone.close());
  signal.throwIfAborted();
  return microphone;
}

export class Microphone {
  /** How loud it is now, from 0 to 1. */
  level = 0;
  private noise = QUIET;
  private readonly input: AudioNode;
  /** The microphone's sound, late by the lead-in. */
  private readonly delayed: MediaStream;
  private readonly timer: number;

  constructor(
    private readonly stream: MediaStream,
    private readonly signal: AbortSignal,
  ) {
    const context = wake();
    const analyser = new AnalyserNode(context, { fftSize: 2048 });
    const samples = new Float32Array(analyser.fftSize);
    this.input = context.createMediaStreamSource(stream);
    this.input.connect(analyser);
    const delayTime = LEAD_IN_MS / 1000;
    const delayed = new MediaStreamAudioDestinationNode(context);
    this.input.connect(new DelayNode(context, { delayTime })).connect(delayed);
    this.delayed = delayed.stream;
    this.timer = setInterval(() => {
      analyser.getFloatTimeDomainData(samples);
      this.level = Math.sqrt(samples.reduce((sum, one) => sum + one * one, 0) / samples.length);
      // The gaps between words pull it down at once, and only a lasting sound raises it.
      this.noise = Math.max(QUIET, Math.min(this.level, this.noise * 1.01));
    }, TICK_MS);
  }

  get unplugged() {
    return !this.stream.active;
  }

  close() {
    clearInterval(this.timer);
    this.input.disconnect();
    for (const track of [...this.stream.getTracks(), ...this.delayed.getTracks()]) track.stop();
  }

  /** Starts recording, in the browser's own format. Call the result to stop. */
  record(stream = this.stream) {
    // At this rate, half an hour is well within the limit on a recording's size.
    const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 48_000 });
    const recording = new Promise<Blob>((resolve) => {
      recorder.ondataavailable = ({ data }) => resolve(data);
    });
    recorder.start();
    return () => {
      recorder.stop();
      return recording;
    };
  }

  /** The next thing that is said, up to the pause after it. It may have begun over an answer. */
  async utterance(opening?: Opening) {
    let stop = opening?.stop ?? this.record();
    let began = opening?.began ?? performance.now();
    let heard = opening?.heard ?? 0;
    let voiced = opening?.interrupts ? INTERRUPTING_MS : 0;
    for (;;) {
      const now = await this.tick();
      if (this.level > this.noise * 3) [heard, voiced] = [now, voiced + TICK_MS];
      const paused = now - heard > PAUSE_MS;
      if (voiced >= 150 && (paused || now - began > 120_000)) return stop();
      if (!paused) continue;
      voiced = 0;
      // Neither a long wait nor an opening that came to nothing is part of what is sent.
      if (now - began > 10_000 || stop === opening?.stop) {
        stop();
        [stop, began] = [this.record(), now];
      }
    }
  }

  /**
   * Resolves once someone talks over the speaker, or when `until` is aborted, with the recording of
   * what they have begun to say. Only sound well above what is left of the echo starts a recording.
   */
  async interruption(isSpeaking: () => boolean, until: AbortSignal) {
    let opening: Opening | undefined;
    let [voiced, isOverAnswer] = [0, false];
    while (!until.aborted) {
      const now = await this.tick();
      const loud = this.level > Math.max(0.05, this.noise * 5);
      voiced = Math.max(0, Math.min(INTERRUPTING_MS, voiced + (loud ? TICK_MS : -TICK_MS / 2)));
      if (loud) {
        opening ??= { stop: this.record(this.delayed), began: now, heard: now, interrupts: false };
        opening.heard = now;
        isOverAnswer ||= isSpeaking();
      }
      if (!opening) continue;
      if (isOverAnswer && voiced >= INTERRUPTING_MS) return { ...opening, interrupts: true };
      if (now - opening.heard > PAUSE_MS || (!voiced && now - opening.began > ECHO_MS)) {
        opening.stop();
        [opening, isOverAnswer] = [undefined, false];
      }
    }
    return opening;
  }

  private async tick() {
    await new Promise((resolve) => setTimeout(resolve, TICK_MS));
    this.signal.throwIfAborted();
    if (this.unplugged) throw new Error("The microphone was disconnected.");
    return performance.now();
  }
}
