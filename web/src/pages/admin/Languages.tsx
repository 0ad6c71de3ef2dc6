import { put, remove } from "../../api";
import { Form } from "../../ui/Form";
import { Choice } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { useResource } from "../../ui/useResource";
import { languageName } from "../account/Region";
import { Loaded } from "../parts/Loaded";
import { Row } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";

const PATH = "/admin/languages";

/** Some codes, such as fil and tl, share a name, and it is offered once. */
function optionsOf(codes: string[]): [string, string][] {
  const byName = new Map(codes.map((code) => [languageName(code), code]));
  return [...byName]
    .sort(([one], [other]) => one.localeCompare(other))
    .map(([name, code]) => [code, name]);
}

export function Languages() {
  const listing = useResource(PATH);
  const removal = useAction((code: string) => remove(`${PATH}/${code}`).then(listing.reload));
  return (
    <Section
      title="Languages"
      hint="Scans and photos are read in these languages. Each person's own is listed already."
    >
      <Loaded from={listing}>
        {({ languages, others }) => (
          <>
            <ul class="sheet-rows">
              {languages.map(({ code, is_spoken, is_readable, remedy }) => (
                <Row
                  key={code}
                  title={languageName(code)}
                  tags={
                    <Tag tone={is_readable ? "good" : "wary"}>
                      {is_readable ? "Ready" : remedy ? "Needs installing" : "Cannot be read"}
                    </Tag>
                  }
                  facts={[is_spoken ? "Someone's own language" : "Added here", remedy]}
                >
                  {!is_spoken && (
                    <button
                      type="button"
                      aria-label={`Remove ${languageName(code)}`}
                      onClick={() => removal.run(code)}
                    >
                      Remove
                    </button>
                  )}
                </Row>
              ))}
            </ul>
            <Problem text={removal.error} />
            <Form
              action="Add"
              onSubmit={(values) => put(`${PATH}/${values.text("code")}`, {}).then(listing.reload)}
            >
              <Choice
                key={others.length}
                name="code"
                label="Another language"
                required
                options={[["", "Choose one"], ...optionsOf(others)]}
              />
            </Form>
          </>
        )}
      </Loaded>
    </Section>
  );
}
