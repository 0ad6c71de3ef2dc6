import { ApiError, newKey, SIGNED_OUT } from "../../api";
import type { Send } from "../Composer";
import { type Microphone, openMicrophone } from "./microphone";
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
    for (;;) {
      this.show("Listening");
      const recording = await microphone.utterance();
      this.hint = "";
      this.show(download ? downloading(download) : "Transcribing");
      const text = await transcribe(recording, this.host.source, signal).catch((error) => {
        // A cough, or a door.
        if (!(error instanceof ApiError && error.status === 400)) throw error;
        this.hint = error.message;
      });
      if (!text) continue;
      download = null;
      await this.answer(microphone, await this.send(text));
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

  /** Nothing is recorded meanwhile, so that no answer can come back as the person's own words. */
  private async answer(microphone: Microphone, reading: Reading) {
    this.life.signal.throwIfAborted();
    const answering = new AbortController();
    const { signal } = answering;
    const stop = () => answering.abort();
    this.answering = answering;
    microphone.interruption(() => this.status === SPEAKING, signal).then(stop, stop);
    try {
      await reading.go(signal, (status) => this.show(status), true);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      stop();
      this.answering = undefined;
    }
    this.life.signal.throwIfAborted();
  }
}
