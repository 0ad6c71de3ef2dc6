import { useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { Bar } from "./Bar";
import { Conversation, type Host } from "./conversation";
import { Dictation } from "./Dictation";
import { Reading } from "./playback";
import { shared, type Wanted } from "./wanted";

interface Props extends Host {
  onClose: () => void;
}

let current: Conversation | undefined;

function VoiceMode(props: Props) {
  const [talk] = useState(() => (shared.talking && current) || new Conversation(props));
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  current = talk;
  talk.host = props;
  useLayoutEffect(() => {
    talk.onChange = () => redraw(null);
    clearInterval(talk.unhosted);
    return () => {
      // Only the move from a new chat to its own page keeps the microphone open.
      if (props.source.chat_id) talk.end();
      else talk.awaitHost();
    };
  }, []);
  useEffect(() => {
    if (talk.ended) props.onClose();
  });
  const { status, hint, problem, microphone, answering, retry } = talk;
  return (
    <Bar
      name="Voice mode"
      {...{ status, hint, problem }}
      microphone={status === "Listening" ? microphone : undefined}
      leave="End"
      onClose={() => talk.end()}
    >
      {retry && (
        <button type="button" class="primary" onClick={retry}>
          Try again
        </button>
      )}
      {answering && (
        <button type="button" onClick={() => answering.abort()}>
          Interrupt
        </button>
      )}
    </Bar>
  );
}

function ReadAloud({ runId, onClose }: { runId: string; onClose: () => void }) {
  const [status, setStatus] = useState("");
  const [problem, setProblem] = useState("");
  useEffect(() => {
    const life = new AbortController();
    const reading = new Reading(runId);
    reading.go(life.signal, setStatus).then(
      () => (reading.saidAnything ? onClose() : setProblem("This answer has no words to read.")),
      (error: Error) => setProblem(error.message),
    );
    return () => life.abort();
  }, []);
  return <Bar name="Reading aloud" {...{ status, problem, onClose }} leave="Stop reading" />;
}

export default function SpeechBar({ wanted, ...props }: Props & { wanted: Wanted }) {
  if (wanted === "dictation") return <Dictation {...props} />;
  if (wanted === "voice") return <VoiceMode {...props} />;
  return <ReadAloud key={wanted.read} runId={wanted.read} onClose={props.onClose} />;
}
