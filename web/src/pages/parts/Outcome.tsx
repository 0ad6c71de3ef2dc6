import { Tag, type Tone } from "./Sheet";

const OUTCOMES: Record<string, [words: string, tone?: Tone]> = {
  allow: ["allow", "good"],
  deny: ["deny", "bad"],
  needs_approval: ["needs approval", "wary"],
  constrain: ["with limits", "wary"],
  redact: ["result masked", "wary"],
  record_only: ["recorded, not run", "wary"],
  standing_approval: ["standing approval", "good"],
  waiver: ["waives an approval", "good"],
};

/** What the policy made of a call, or what a rule makes of one. */
export function Outcome({ of, prefix = "" }: { of: string; prefix?: string }) {
  const [words, tone] = OUTCOMES[of] ?? [of];
  return <Tag tone={tone}>{prefix + words}</Tag>;
}
