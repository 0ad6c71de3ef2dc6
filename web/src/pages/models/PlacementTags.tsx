import type { ModelPlacement } from "../../types";
import { Tag } from "../parts/Sheet";

/** Whether a model is the default, and where it runs. */
export function PlacementTags({ model }: { model: ModelPlacement }) {
  return (
    <>
      {model.default && <Tag tone="good">Default</Tag>}
      {model.preferred && model.location === "cloud" && <Tag>For public chats</Tag>}
      {model.location === "cloud" && <Tag tone="wary">Cloud</Tag>}
      {model.location === "local" &&
        (model.location_known ? <Tag>Local</Tag> : <Tag tone="bad">Not reached</Tag>)}
    </>
  );
}

export const relayFact = ({ relayed_to: host }: ModelPlacement) =>
  host && `its server passes chats on to ${host}`;
