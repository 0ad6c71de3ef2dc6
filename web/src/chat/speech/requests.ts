import { failure, get } from "../../api";
import type { DataClass } from "../../types";

/** What the words belong to, which decides where they may be sent. */
export interface Source {
  data_class: DataClass;
  chat_id?: string;
  project_id?: string;
}

const fieldsOf = (source: Source) => Object.entries(source).filter(([, value]) => value);

export const optionsFor = (source: Source) =>
  get(`/speech?${new URLSearchParams(fieldsOf(source))}`);

export async function request(path: string, init: RequestInit) {
  const response = await fetch(path, init).catch(() => {
    throw failure(0);
  });
  if (!response.ok) throw failure(response.status, await response.json().catch(() => null));
  return response;
}

export async function transcribe(recording: Blob, source: Source, signal: AbortSignal) {
  const body = new FormData();
  body.set("file", recording);
  for (const [name, value] of fieldsOf(source)) body.set(name, value);
  const response = await request("/v1/audio/transcriptions", { method: "POST", body, signal });
  return (await response.json()).text as string;
}

export const downloading = (what: string) => `Downloading ${what}, which happens once`;
