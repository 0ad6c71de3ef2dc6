import { patch } from "../../api";
import type { PersonStorage } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount } from "../../ui/fields";
import { useResource } from "../../ui/useResource";
import { FullTag } from "../account/Storage";
import { bytes } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Row } from "../parts/Rows";
import { Figures, Section, Tag } from "../parts/Sheet";

const PATH = "/admin/storage";

function mebibytes(values: Values, name: string) {
  const gibibytes = values.number(name);
  return gibibytes === null ? null : Math.max(1, Math.round(gibibytes * 1024));
}

/** Four decimals are enough to give the same mebibytes back. */
const gibibytes = (mib: number | null) => (mib === null ? null : Number((mib / 1024).toFixed(4)));

export function Storage() {
  const storage = useResource(PATH);
  const save = (values: Values) =>
    patch(PATH, {
      workspace_mib: mebibytes(values, "workspace"),
      person_mib: mebibytes(values, "person"),
    }).then(storage.reload);
  return (
    <Loaded from={storage}>
      {(all) => (
        <>
          <Section
            title="Disk"
            hint="The reserve lets people sign in, stop work and delete things when the disk is full."
          >
            <Figures
              values={{
                Free: bytes(all.free),
                "People's files": bytes(all.people.reduce((sum, { used }) => sum + used, 0)),
                Reserve: bytes(all.reserve),
                Size: bytes(all.total),
              }}
            />
          </Section>
          <Section title="Quotas" hint="Lowering a quota deletes nothing.">
            <Form action="Save quotas" done="Saved." onSubmit={save}>
              <div class="sheet-pair">
                <Amount
                  label="GiB for each workspace"
                  name="workspace"
                  hint="Left empty, it is 20 GiB, or half of the space left on a smaller disk."
                  initial={gibibytes(all.workspace_mib)}
                  fractions
                />
                <Amount
                  label="GiB for each person"
                  name="person"
                  hint="Left empty, it is 100 GiB, or three quarters of the space left on a smaller disk."
                  initial={gibibytes(all.person_mib)}
                  fractions
                />
              </div>
            </Form>
          </Section>
          <Section title="Use by person">
            <ul class="sheet-rows">
              {all.people.map((person) => (
                <PersonRow key={person.id} person={person} onChange={storage.reload} />
              ))}
            </ul>
          </Section>
        </>
      )}
    </Loaded>
  );
}

function PersonRow({ person, onChange }: { person: PersonStorage; onChange: () => Promise<void> }) {
  const save = (values: Values) =>
    patch(`${PATH}/${person.id}`, { quota_mib: mebibytes(values, "quota") }).then(onChange);
  return (
    <Row
      title={person.name}
      tags={
        <>
          {person.quota_mib !== null && <Tag>Own quota</Tag>}
          <FullTag use={person} />
        </>
      }
      facts={[
        `${bytes(person.used)} of ${bytes(person.quota)}`,
        `${bytes(person.workspaces)} in workspaces`,
        `${bytes(person.library)} in the library`,
      ]}
    >
      <DialogButton label="Quota" subject={`of ${person.name}`} title={`Quota of ${person.name}`}>
        {(close) => (
          <Form action="Save" onSubmit={(values) => save(values).then(close)} onCancel={close}>
            <Amount
              label="GiB in all"
              name="quota"
              hint="Leave it empty for the usual quota."
              initial={gibibytes(person.quota_mib)}
              fractions
            />
          </Form>
        )}
      </DialogButton>
    </Row>
  );
}
