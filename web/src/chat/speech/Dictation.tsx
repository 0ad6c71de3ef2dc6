import { useEffect, useRef, useState } from "preact/hooks";
import { Bar } from "./Bar";
import type { Host } from "./conversation";
import { type Microphone, openMicrophone } from "./microphone";
import { downloading, optionsFor, transcribe } from "./requests";

interface State {
  status: string;
  problem?: string;
  microphone?: Microphone;
  next?: [label: string, action: () => void];
}

export function Dictation(props: Host & { onClose: () => void }) {
  const [state, setState] = useState<State>({ status: "Opening the microphone" });
  // The chat's class can be raised while someone speaks.
  const latest = useRef(props);
  latest.current = props;

  useEffect(() => {
    const life = new AbortController();
    const { signal } = life;
    let watch: number;

    const hear = async (recording: Blob, download: string | null) => {
      setState({ status: download ? downloading(download) : "Transcribing" });
      try {
        latest.current.onWords(await transcribe(recording, latest.current.source, signal));
        latest.current.onClose();
      } catch (error) {
        // The recording is kept, unless the fault is its own.
        const { message, status } = error as Error & { status?: number };
        const next: State["next"] = ["Try again", () => hear(recording, download)];
        setState({ status: "", problem: message, next: status === 400 ? undefined : next });
      }
    };
    const record = async () => {
      const { cannot_hear, download, max_minutes } = await optionsFor(props.source);
      if (cannot_hear) throw new Error(cannot_hear);
      const microphone = await openMicrophone(signal);
      const stop = microphone.record();
      const finish = async () => {
        clearInterval(watch);
        setState({ status: "Transcribing" });
        const recording = await stop();
        microphone.close();
        await hear(recording, download);
      };
      // Short of both limits, so that what has been said is not refused.
      const until = Date.now() + Math.min(max_minutes, 60) * 58_000;
      watch = setInterval(() => (Date.now() > until || microphone.unplugged) && finish(), 250);
      setState({ status: "Listening", microphone, next: ["Done", finish] });
    };
    record().catch((error: Error) => {
      life.abort();
      setState({ status: "", problem: error.message });
    });
    return () => {
      clearInterval(watch);
      life.abort();
    };
  }, []);

  const { next, ...shown } = state;
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => button.current?.focus(), [next]);
  return (
    <Bar name="Dictation" {...shown} leave="Cancel" onClose={props.onClose}>
      {next && (
        <button ref={button} type="button" class="primary" onClick={next[1]}>
          {next[0]}
        </button>
      )}
    </Bar>
  );
}
