/** What a person needs in order to judge a call. */

import type { Decision, Labels } from "../../types";
import { Arguments, visible } from "../Arguments";
import "./picture.css";
import { reachesAnyHost, shownArguments } from "./shell";

/** Only texts and numbers can have been typed. */
function countWords(value: unknown): number {
  if (value && typeof value === "object")
    return Object.values(value).reduce((sum: number, inner) => sum + countWords(inner), 0);
  return Number(typeof value === "number" || (typeof value === "string" && value !== ""));
}

function Origin({ decision, name }: { decision: Decision; name: string }) {
  const words = countWords(decision.arguments[name]);
  const destination = decision.destinations.includes(name);
  const typed = decision.typed.includes(name);
  if (!words && !destination) return null;
  const source = typed ? "Typed by you" : `Not ${words > 1 ? "all " : ""}typed by you`;
  return (
    <p class="origin" data-destination={destination} data-typed={typed}>
      {destination ? `Destination · ${source}` : source}
    </p>
  );
}

export function questionOf({ tool, arguments: given }: Decision) {
  if (tool === "schedule") return "Create this schedule?";
  if (tool === "run_program") return `Hand this job to the command-line agent ${given.program}?`;
  if (tool === "browser" && given.site) return `Allow this on ${given.site}?`;
  return `Allow this call to ${tool}?`;
}

/** A schedule's preview has them in its first line. The rest repeats an argument. */
function Times({ preview }: { preview: string }) {
  const [when, next] = preview.replace(/\n.*/s, "").split(/(?= Next: )/);
  return (
    <p>
      <strong>{when}</strong>
      {next}
    </p>
  );
}

export function Call({ decision }: { decision: Decision }) {
  const { tool, preview, picture } = decision;
  return (
    <>
      {tool === "schedule" && preview && <Times preview={preview} />}
      <CallArguments decision={decision} />
      {tool !== "schedule" && preview && <Preview text={preview} />}
      {picture?.startsWith("data:image/") && (
        <img class="decision-picture" src={picture} alt="The page, with the element outlined" />
      )}
    </>
  );
}

function CallArguments({ decision }: { decision: Decision }) {
  return (
    <>
      <Arguments
        values={shownArguments(decision)}
        note={(name) => decision.kind === "approval" && <Origin decision={decision} name={name} />}
      />
      {reachesAnyHost(decision) && <p>It names no hosts, so it may reach any public one.</p>}
    </>
  );
}

export function Preview({ text }: { text: string }) {
  if (!/^@@ /m.test(text)) return <p class="decision-preview">{visible(text)}</p>;
  return (
    <pre class="decision-diff" tabIndex={0}>
      {visible(text)
        .split("\n")
        .map((line, at) => (
          <span key={at} data-sign={line[0]}>{`${line}\n`}</span>
        ))}
    </pre>
  );
}

export function Untrusted({ labels }: { labels: Labels }) {
  if (!labels.untrusted) return <p class="hint">This run has read no untrusted content.</p>;
  return (
    <div class="untrusted">
      <p>
        <strong>This run has read untrusted content,</strong> which may have suggested this call.
      </p>
      <ul>
        {labels.sources.map((source) => (
          <li key={source}>
            <code>{visible(source)}</code>
          </li>
        ))}
      </ul>
    </div>
  );
}
