import { wake } from "./wanted";

const TICK_MS = 50;
const QUIET = 0.004;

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
    for (const track of this.stream.getTracks()) track.stop();
  }

  /** Starts recording, in the browser's own format. Call the result to stop. */
  record() {
    // At this rate, half an hour is well within the limit on a recording's size.
    const recorder = new MediaRecorder(this.stream, { audioBitsPerSecond: 48_000 });
    const recording = new Promise<Blob>((resolve) => {
      recorder.ondataavailable = ({ data }) => resolve(data);
    });
    recorder.start();
    return () => {
      recorder.stop();
      return recording;
    };
  }

  /** The next thing that is said, up to the pause after it. */
  async utterance() {
    let stop = this.record();
    let [began, heard, voiced] = [performance.now(), 0, 0];
    for (;;) {
      const now = await this.tick();
      if (this.level > this.noise * 3) [heard, voiced] = [now, voiced + TICK_MS];
      const paused = now - heard > 1200;
      if (voiced >= 150 && (paused || now - began > 120_000)) return stop();
      if (!paused) continue;
      voiced = 0;
      // A long wait is no part of what is sent.
      if (now - began > 10_000) {
        stop();
        [stop, began] = [this.record(), now];
      }
    }
  }

  /** Resolves once someone talks over the speaker, well above what is left of its echo. */
  async interruption(isSpeaking: () => boolean, until: AbortSignal) {
    for (let voiced = 0; voiced < 400 && !until.aborted; await this.tick()) {
      const loud = isSpeaking() && this.level > Math.max(0.05, this.noise * 5);
      voiced = Math.max(0, voiced + (loud ? TICK_MS : -TICK_MS / 2));
    }
  }

  private async tick() {
    await new Promise((resolve) => setTimeout(resolve, TICK_MS));
    this.signal.throwIfAborted();
    if (this.unplugged) throw new Error("The microphone was disconnected.");
    return performance.now();
  }
}
