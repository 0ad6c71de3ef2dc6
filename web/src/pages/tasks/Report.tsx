import { Markdown } from "../../ui/Markdown";
import { Section } from "../parts/Sheet";

export function Report({ result, claims }: { result: string; claims: string | null }) {
  return (
    <Section title="What the agent says" hint="Its own words. Freehold has not checked them.">
      <blockquote class="task-said">
        <Markdown text={result} />
        {claims && (
          <>
            <h3>How it says it checked</h3>
            <Markdown text={claims} />
          </>
        )}
      </blockquote>
    </Section>
  );
}
