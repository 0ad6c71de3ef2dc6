import { ApiError, newKey, SIGNED_OUT } from "../../api";
import type { Send } from "../send";
import { type Microphone, type Opening, openMicrophone } from "./microphone";
import { Reading, SPEAKING } from "./playback";
import { downloading, optionsFor, type Source, transcribe } from "./requests";
import { shared } from "./wanted";

export interface Host {
  source: Source;
  onSend: Send;
  /** Adds words to the draft. */
  onWords: (words: string) => void;
}

/** Voice mode: listen, send, speak the answer, and listen again. */
export class Conversation {
  status = "Opening the microphone";
  hint = "";
  problem = "";
  ended = false;
  microphone?: Microphone;
  /** Set while there is an answer to interrupt. */
  answering?: AbortController;
  /** Set while a recording that could not be transcribed is kept for another try. */
  retry?: () => void;
  /** Runs while no page shows it. */
  unhosted?: number;
  onChange = () => {};

  private readonly life = new AbortController();
  /** Where its last message went. */
  private chatId?: string;
  private reading?: Reading;

  constructor(public host: Host) {
    shared.talking = true;
    addEventListener(SIGNED_OUT, () => this.end(), { signal: this.life.signal });
    this.converse().catch((error: Error) => {
      if (this.life.signal.aborted) return;
      this.problem = error.message;
      this.release();
    });
  }

  /** Carry on while its chat's page loads, and end if that is left, or never comes. */
  awaitHost() {
    const until = Date.now() + 15_000;
    this.unhosted = setInterval(() => {
      if (location.pathname !== `/chats/${this.chatId}` || Date.now() > until) this.end();
    }, 20);
  }

  end() {
    clearInterval(this.unhosted);
    if (this.ended) return;
    this.ended = true;
    shared.talking = false;
    this.release();
  }

  private release() {
    this.life.abort();
    this.answering?.abort();
    this.onChange();
  }

  private show(status: string) {
    this.status = status;
    this.onChange();
  }

  private async converse() {
    const { signal } = this.life;
    let { download, cannot_hear, cannot_speak } = await optionsFor(this.host.source);
    if (cannot_hear ?? cannot_speak) throw new Error(cannot_hear ?? cannot_speak ?? "");
    const microphone = await openMicrophone(signal);
    this.microphone = microphone;
    let opening: Opening | undefined;
    for (;;) {
      this.show("Listening");
      const recording = await microphone.utterance(opening);
      opening = undefined;
      this.hint = "";
      const text = await this.hear(recording, download);
      if (!text) continue;
      download = null;
      opening = await this.answer(microphone, await this.send(text));
    }
  }

  /** Returns no words if there are none. After any other fault it waits to be told to try again. */
  private async hear(recording: Blob, download: string | null) {
    const { signal } = this.life;
    for (;;) {
      this.show(download ? downloading(download) : "Transcribing");
      try {
        return await transcribe(recording, this.host.source, signal);
      } catch (error) {
        if (signal.aborted || !(error instanceof ApiError)) throw error;
        // A cough, or a door.
        if (error.status === 400) {
          this.hint = error.message;
          return "";
        }
        await new Promise<void>((resolve) => {
          [this.problem, this.retry] = [error.message, resolve];
          this.show("");
        });
        [this.problem, this.retry] = ["", undefined];
      }
    }
  }

  private async send(text: string) {
    const { reading } = this;
    try {
      const sent = await this.host.onSend({ text, files: [] }, newKey());
      this.chatId = sent.chat_id;
      // What is said during a run is added to that run, or answers its question.
      this.reading = reading?.runId === sent.run_id ? reading : new Reading(sent.run_id);
      return this.reading;
    } catch (error) {
      this.host.onWords(text);
      throw error;
    }
  }

  /** Reads the answer out, and returns whatever the person has begun to say over it. */
  private async answer(microphone: Microphone, reading: Reading) {
    this.life.signal.throwIfAborted();
    const answering = new AbortController();
    const { signal } = answering;
    const stop = () => answering.abort();
    this.answering = answering;
    const opening = microphone.interruption(() => this.status === SPEAKING, signal);
    opening.then(stop, stop);
    try {
      await reading.go(signal, (status) => this.show(status), true);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      stop();
      this.answering = undefined;
    }
    this.life.signal.throwIfAborted();
    return opening;
  }
}
