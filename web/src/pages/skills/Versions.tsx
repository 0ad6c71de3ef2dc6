import { post } from "../../api";
import { Link } from "../../router";
import type { Version } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form } from "../../ui/Form";
import { moment } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";

function origin(source: string) {
  if (source.startsWith("/chats/")) return <Link to={source}>from a proposal</Link>;
  return source.startsWith("version ") ? `restored from ${source}` : source;
}

export function Versions(props: { current: Version; onChange: () => Promise<void> }) {
  const path = `/skills/${props.current.name}/versions` as const;
  const versions = useList(path);
  return (
    <Section title="Versions" hint="One that you restore comes back as a new version.">
      <Rows list={versions} empty="No versions.">
        {({ id, number, created_at, source, text }) => (
          <Row
            key={id}
            title={`Version ${number}`}
            tags={id === props.current.id && <Tag tone="good">Current</Tag>}
            facts={[moment(created_at), origin(source)]}
          >
            {id !== props.current.id && (
              <DialogButton
                label="View"
                subject={`version ${number}`}
                title={`Version ${number}`}
                wide
              >
                {(close) => (
                  <Form
                    action="Restore"
                    onSubmit={() =>
                      post(`${path}/${number}/restore`).then(close).then(props.onChange)
                    }
                    onCancel={close}
                  >
                    <pre class="sheet-text">{text}</pre>
                  </Form>
                )}
              </DialogButton>
            )}
          </Row>
        )}
      </Rows>
    </Section>
  );
}
