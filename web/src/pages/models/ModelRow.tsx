import { post } from "../../api";
import type { OfferedModel, Profile } from "../../types";
import { useAccount } from "../../ui/account";
import { Download } from "../../ui/Download";
import { Problem } from "../../ui/Problem";
import { bytes, count, plural } from "../parts/format";
import { Row } from "../parts/Rows";
import { Tag, type Tone } from "../parts/Sheet";
import { PlacementTags, relayFact } from "./PlacementTags";
import { PriceButton, priceFact } from "./Price";
import { TuneButton } from "./Tuning";
import { changeHost, useChange } from "./useChange";

const STATES: Record<Profile["state"], [words: string, tone?: Tone]> = {
  stopped: ["Not loaded"],
  downloading: ["Downloading", "wary"],
  starting: ["Starting", "wary"],
  running: ["Loaded", "good"],
  failed: ["Failed", "bad"],
};

const SPECULATION: Record<string, string> = {
  none: "no speculation",
  ngram: "n-gram speculation",
  draft: "speculation with a draft model",
  mtp: "multi-token speculation",
};

function Tags({ model }: { model: OfferedModel }) {
  const { profile } = model;
  const [state, tone] = profile ? STATES[profile.state] : [];
  return (
    <>
      <PlacementTags model={model} />
      {state && <Tag tone={tone}>{state}</Tag>}
      {profile?.held && <Tag>Kept by you</Tag>}
      {profile && !profile.allowed && <Tag tone="wary">Off in this mode</Tag>}
      {!model.healthy && profile?.state !== "failed" && <Tag tone="bad">Failed lately</Tag>}
      {!model.granted && <Tag>Not granted to you</Tag>}
    </>
  );
}

function Engine({ profile }: { profile: Profile }) {
  const { title, engine, gpu, speculation, memory_mib: memory } = profile;
  const facts = [
    title,
    engine === "auto" ? "engine chosen at the start" : `${engine} engine`,
    gpu ? `on ${gpu}` : profile.state === "running" && "no GPU",
    SPECULATION[speculation] ?? speculation,
    memory && `about ${bytes(memory * 2 ** 20)} of memory`,
  ];
  return (
    <>
      <p class="hint">{facts.filter(Boolean).join(" · ")}</p>
      {profile.download && <Download of={profile.download} />}
      <Problem text={profile.failure} />
    </>
  );
}

export function ModelRow({ model }: { model: OfferedModel }) {
  const { admin } = useAccount();
  const { name, profile, calls_in_flight: inFlight, calls_waiting: waiting } = model;
  const { button, problem } = useChange(name);
  const order = (verb: string) => () => post(`/models/${encodeURIComponent(name)}/${verb}`);
  const isUp = profile && !["stopped", "failed"].includes(profile.state);
  // A hold outlasts a failed start, and must not stand in the way of another try.
  const held = profile?.held && isUp;
  const facts = [
    model.server && `on ${model.server}`,
    model.capabilities.join(", "),
    model.window && `window of ${count(model.window)} tokens`,
    model.is_small && "prompted as a small model",
    model.tuning.thinking && `thinking ${model.tuning.thinking}`,
    model.latency === "background" && "for background work",
    relayFact(model),
    priceFact(model),
    model.in_lane && "runs escalate to it",
    inFlight + waiting > 0 && `${plural(inFlight, "call")} in flight, ${count(waiting)} waiting`,
  ];
  return (
    <Row
      title={name}
      tags={<Tags model={model} />}
      below={
        <>
          <p class="hint">{facts.filter(Boolean).join(" · ")}</p>
          {profile && <Engine profile={profile} />}
          {problem}
        </>
      }
    >
      {profile?.allowed && !held && button("Keep loaded", order("acquire"))}
      {profile?.held && button("Release", order("release"))}
      {admin && <TuneButton name={name} tuning={model.tuning} />}
      {admin && model.price && <PriceButton name={name} model={model} />}
      {admin && isUp && button("Stop", order("stop"))}
      {admin &&
        model.granted &&
        !model.preferred &&
        model.location === "local" &&
        button("Make default", () => changeHost({ default_model: name }))}
    </Row>
  );
}
