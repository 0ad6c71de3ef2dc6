import { post } from "../../api";
import type { Artifact } from "../../types";
import { Download } from "../../ui/Download";
import { Problem } from "../../ui/Problem";
import { Row } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { changeHost, useChange } from "./useChange";

function ArtifactRow({ artifact }: { artifact: Artifact }) {
  const { name, title, repository, downloaded, download, chosen } = artifact;
  const { button, problem } = useChange(name);
  const pull = () => post(`/admin/artifacts/${encodeURIComponent(name)}/pull`);
  return (
    <Row
      title={name}
      tags={
        <>
          {chosen && <Tag tone="good">Chosen</Tag>}
          {downloaded && <Tag>{repository ? "Downloaded" : "On disk"}</Tag>}
          {!downloaded && !repository && <Tag tone="bad">Missing</Tag>}
        </>
      }
      facts={[
        title !== name && title,
        repository ?? "at a path on this machine",
        artifact.gigabytes && `about ${artifact.gigabytes} GB`,
      ]}
      below={
        <>
          {download && <Download of={download} />}
          <Problem text={artifact.problem} />
          {problem}
        </>
      }
    >
      {repository && !downloaded && !download && button("Download", pull)}
      {downloaded && artifact.lacks_projector && !download && button("Add vision", pull)}
      {artifact.choosable &&
        downloaded &&
        !chosen &&
        button("Use", () => changeHost({ artifact: name }))}
    </Row>
  );
}

export function Artifacts({ artifacts }: { artifacts: Artifact[] }) {
  const choice = artifacts.some(({ choosable }) => choosable)
    ? " When the built-in model runs, it loads the chosen one."
    : "";
  return (
    <Section
      title="Model files"
      hint={`Freehold can run these itself, with no other server.${choice}`}
    >
      <ul class="sheet-rows">
        {artifacts.map((artifact) => (
          <ArtifactRow key={artifact.name} artifact={artifact} />
        ))}
      </ul>
    </Section>
  );
}
