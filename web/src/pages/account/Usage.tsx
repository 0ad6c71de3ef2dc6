import { Link } from "../../router";
import { useResource } from "../../ui/useResource";
import { count, share } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Figures, Section } from "../parts/Sheet";

export function Usage() {
  const usage = useResource("/usage");
  return (
    <Section
      title="Usage"
      hint="Every request to a model in the chats that you have kept, titles and summaries included."
      actions={
        <Link to="/usage" class="button">
          Usage and cost by day
        </Link>
      }
    >
      <Loaded from={usage}>
        {(totals) => (
          <Figures
            values={{
              "Model calls": count(totals.model_calls),
              "Tokens in": count(totals.prompt_tokens),
              Cached: share(totals.cached_tokens, totals.prompt_tokens),
              "Tokens out": count(totals.output_tokens),
            }}
          />
        )}
      </Loaded>
    </Section>
  );
}
