import { useEffect, useRef, useState } from "preact/hooks";
import { patch } from "../../api";
import { play } from "../../chat/speech/playback";
import { downloading, request } from "../../chat/speech/requests";
import { wake } from "../../chat/speech/wanted";
import type { SpeechOptions } from "../../types";
import { Form } from "../../ui/Form";
import { Choice } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useResource } from "../../ui/useResource";
import { Section } from "../parts/Sheet";

const SAMPLE = "Hello. This is how answers will sound.";

/** Piper's "en_GB-cori-high" is "Cori, British English (high)". */
function described(voice: string) {
  const [, language, region, name, quality] = /^([a-z]+)_([A-Z]{2})-(\w+)-(\w+)$/.exec(voice) ?? [];
  if (!name) return voice;
  const spoken = new Intl.DisplayNames("en", { type: "language" }).of(`${language}-${region}`);
  return `${name.charAt(0).toUpperCase()}${name.slice(1)}, ${spoken} (${quality})`;
}

function Picker({ options, reload }: { options: SpeechOptions; reload: () => void }) {
  const [voice, setVoice] = useState(options.voice);
  const playing = useRef<AbortController>(undefined);
  useEffect(() => () => playing.current?.abort(), []);
  const sample = useAction(async () => {
    wake();
    playing.current = new AbortController();
    const { signal } = playing.current;
    const response = await request("/v1/audio/speech", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ input: SAMPLE, voice, data_class: "public" }),
      signal,
    });
    reload();
    await play(await response.arrayBuffer(), signal);
  });
  const fetching = sample.busy && options.unfetched.includes(voice);
  return (
    <Form
      action="Use this voice"
      done="Saved."
      onSubmit={() => patch("/me", { preferences: { voice } })}
    >
      <Choice
        label="Voice"
        name="voice"
        initial={voice}
        options={options.voices.map((name) => [name, described(name)])}
        onChange={setVoice}
      />
      <div class="actions">
        <button
          type="button"
          aria-disabled={sample.busy}
          onClick={() => sample.busy || sample.run()}
        >
          Play a sample
        </button>
        <span class="hint" aria-live="polite">
          {fetching && downloading("the voice")}
        </span>
      </div>
      <Problem text={sample.error} />
    </Form>
  );
}

export function Voice() {
  const { data, error, reload } = useResource("/speech");
  return (
    <Section title="Reading aloud" hint="How answers sound, in voice mode too.">
      {data ? <Picker options={data} reload={reload} /> : <Problem text={error?.message} />}
    </Section>
  );
}
