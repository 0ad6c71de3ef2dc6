import { visible } from "../../chat/Arguments";
import type { Assignment } from "../../types";
import { useAccount } from "../../ui/account";
import { Section } from "../parts/Sheet";

export function Terms({ assignment }: { assignment: Assignment }) {
  const { repository, revision, notify, thread, account } = assignment;
  const terms = {
    Objective: assignment.objective,
    Boundaries: assignment.boundaries,
    "Evidence wanted": assignment.evidence_wanted,
    Repository:
      repository &&
      `${repository} at ${revision?.slice(0, 12)}${assignment.handed_over ? ", with a hand-over" : ""}`,
    Branch: assignment.branch,
    Review: assignment.review ? "By a fresh agent" : "None",
    "Return address": notify && (thread ? `${notify}, thread ${thread}` : notify),
    "Works as": account !== useAccount().name && account,
  };
  return (
    <Section title="Assignment">
      <dl class="task-terms">
        {Object.entries(terms).map(
          ([name, text]) =>
            text && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{visible(text.replaceAll("\r\n", "\n"))}</dd>
              </div>
            ),
        )}
      </dl>
    </Section>
  );
}
