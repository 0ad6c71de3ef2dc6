/** Sends the folders that a person picks. It goes on while they look at other pages. */

import { useEffect, useState } from "preact/hooks";
import { ApiError, post } from "../../api";
import { upload } from "../../transfer";
import type { DataClass, FolderComparison } from "../../types";
import { pathOf } from "../../ui/dropped";

const AT_ONCE = 3;
/** After this many failures in a row, the rest would fail too. */
const PATIENCE = 6;

interface Target {
  collection_id?: string;
  data_class: DataClass;
}

export interface FolderUpload extends Omit<FolderComparison, "wanted"> {
  folder: string;
  control: AbortController;
  /** Set while the person is asked whether the changed files replace the earlier ones. */
  answer: ((replaces: boolean) => void) | null;
  state: "waiting" | "sending" | "done" | "stopped";
  total: number;
  sent: number;
  added: number;
  updated: number;
  /** The paths that could not be sent, by the reason. */
  failures: Map<string, string[]>;
}

let all: FolderUpload[] = [];
let queue = Promise.resolve();
const watchers = new Set<() => void>();
const announce = () => {
  for (const watcher of watchers) watcher();
};

export const isOver = ({ state }: FolderUpload) => state === "done" || state === "stopped";

export function useFolderUploads() {
  const [, redraw] = useState({});
  useEffect(() => {
    const watcher = () => redraw({});
    watchers.add(watcher);
    return () => void watchers.delete(watcher);
  }, []);
  return all;
}

export function dismiss(sending: FolderUpload) {
  all = all.filter((one) => one !== sending);
  announce();
}

/** The files may come from several folders. Each folder is sent after the one before. */
export function sendFolders(files: File[], target: Target) {
  const folders = new Map<string, Map<string, File>>();
  for (const file of files) {
    const [folder = "", ...rest] = pathOf(file).split("/");
    folders.set(folder, (folders.get(folder) ?? new Map()).set(rest.join("/"), file));
  }
  for (const [folder, inside] of folders) {
    const sending: FolderUpload = {
      folder,
      control: new AbortController(),
      answer: null,
      state: "waiting",
      total: 0,
      sent: 0,
      added: 0,
      updated: 0,
      changed: [],
      unchanged: 0,
      left_out: {},
      gone: [],
      failures: new Map(),
    };
    all = [...all.filter((one) => one.folder !== folder || !isOver(one)), sending];
    queue = queue.then(() => send(sending, inside, target));
  }
  announce();
  return queue;
}

/**
 * A browser tells only a folder's name, so only the person knows whether it is the one that was
 * added before. Another one gets the next name, as in "Receipts (2)".
 */
async function compare(sending: FolderUpload, files: object[], target: Target) {
  const { folder: name, control } = sending;
  for (let next = 2; ; next++) {
    const { folder } = sending;
    const found = await post("/folders/compare", { ...target, folder, files });
    control.signal.throwIfAborted();
    if (!found.changed.length) return found;
    const replaces = await new Promise<boolean>((answer) => {
      Object.assign(sending, { changed: found.changed, answer });
      control.signal.addEventListener("abort", () => answer(false));
      announce();
    });
    sending.answer = null;
    announce();
    control.signal.throwIfAborted();
    if (replaces) return found;
    sending.folder = `${name} (${next})`;
  }
}

async function send(sending: FolderUpload, files: Map<string, File>, target: Target) {
  const { control, failures } = sending;
  const fail = (path: string, why: string) =>
    failures.set(why, [...(failures.get(why) ?? []), path]);
  const dateOf = (file: File) => new Date(file.lastModified).toISOString();
  const keepOpen = (event: Event) => event.preventDefault();
  let failedInARow = 0;

  const sendOne = async (path: string, file: File) => {
    const fields = {
      ...target,
      folder: sending.folder,
      path,
      modified_at: dateOf(file),
      delete_earlier_file: String(sending.changed.includes(path)),
    };
    const watch = { signal: control.signal, onProgress: () => {} };
    try {
      const { outcome, collection_id } = await upload("/folders/files", file, fields, watch);
      if (collection_id) target = { ...target, collection_id };
      if (outcome !== "left_out") sending[outcome]++;
      else sending.left_out["without a suffix"] = (sending.left_out["without a suffix"] ?? 0) + 1;
      failedInARow = 0;
    } catch (error) {
      if (control.signal.aborted) return;
      if (await hasChanged(file, error)) fail(path, "It changed or was moved meanwhile.");
      else {
        fail(path, (error as Error).message);
        const isBadFile = error instanceof ApiError && error.status === 400;
        if (!(isBadFile && sending.changed.includes(path)) && ++failedInARow >= PATIENCE)
          control.abort();
      }
    }
    sending.sent++;
  };

  const redrawing = setInterval(announce, 500);
  addEventListener("beforeunload", keepOpen);
  try {
    const listed = [...files].map(([path, file]) => ({
      path,
      size: file.size,
      modified_at: dateOf(file),
    }));
    const { wanted, ...rest } = await compare(sending, listed, target);
    Object.assign(sending, rest, { state: "sending", total: wanted.length });
    announce();
    // The senders share one iterator, so each path is taken once.
    const left = wanted.values();
    const sender = async () => {
      for (const path of left) {
        if (!control.signal.aborted) await sendOne(path, files.get(path) as File);
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, sender));
  } catch (error) {
    if (!control.signal.aborted) fail(sending.folder, (error as Error).message);
    control.abort();
  }
  clearInterval(redrawing);
  removeEventListener("beforeunload", keepOpen);
  sending.state = control.signal.aborted ? "stopped" : "done";
  announce();
}

/** A browser fails in the same way at a file that has changed as at a server that is down. */
async function hasChanged(file: File, error: unknown) {
  if (!(error instanceof ApiError) || error.status) return false;
  return file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => false,
      () => true,
    );
}
