import { useState } from "preact/hooks";
import { patch, post } from "../../api";
import type { AccountSummary, Group } from "../../types";
import { ACCOUNT_CHANGED, useAccount } from "../../ui/account";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount, Text, Tick } from "../../ui/fields";
import { dollars, plural } from "../parts/format";
import { KeyRows } from "../parts/KeyRows";
import { Loaded } from "../parts/Loaded";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { ShownOnce } from "../parts/ShownOnce";
import { type List, useList } from "../parts/useList";
import { GroupTicks, MEMBERS } from "./GroupTicks";

const ADMIN_HINT = "Manages people, groups and models.";
const QUOTA_HINT = "On cloud models. Empty is the usual quota, and 0 allows none.";

export function People() {
  const myId = useAccount().id;
  const people = useList("/admin/accounts");
  const groups = useList("/admin/groups", { all: true });
  return (
    <Section
      title="People"
      hint="An invitation is a link that you pass on yourself."
      actions={
        <DialogButton label="Invite" title="Invite someone" class="primary">
          {(close) => (
            <Loaded from={groups}>
              {(known) => <Invite groups={known} onMade={people.reload} close={close} />}
            </Loaded>
          )}
        </DialogButton>
      }
    >
      <Rows list={people} empty="Nobody yet.">
        {(person) => (
          <PersonRow
            key={person.id}
            person={person}
            isMe={person.id === myId}
            groups={groups}
            onChange={people.reload}
          />
        )}
      </Rows>
    </Section>
  );
}

function PersonRow(props: {
  person: AccountSummary;
  isMe: boolean;
  groups: List<Group>;
  onChange: () => Promise<void>;
}) {
  const { person } = props;
  const { name } = person;
  const path = `/admin/accounts/${person.id}` as const;
  const save = async (values: Values) => {
    await patch(path, {
      admin: values.has("admin"),
      groups: values.all("groups"),
      disabled: values.has("disabled"),
      runs_per_minute: values.number("rate"),
      dollars_per_day: values.number("dollars"),
      tokens_per_day: values.number("tokens"),
    });
    if (props.isMe) dispatchEvent(new Event(ACCOUNT_CHANGED));
    await props.onChange();
  };
  return (
    <Row
      title={name}
      tags={
        <>
          {props.isMe && <Tag>You</Tag>}
          {person.admin && <Tag tone="good">Admin</Tag>}
          {person.sso && <Tag>Single sign-on</Tag>}
          {person.disabled && <Tag tone="bad">Disabled</Tag>}
        </>
      }
      facts={[
        person.groups.join(", ") || "No groups",
        person.runs_per_minute !== null && `${plural(person.runs_per_minute, "run")} a minute`,
        person.dollars_per_day !== null && `${dollars(person.dollars_per_day)} a day`,
        person.tokens_per_day !== null && `${plural(person.tokens_per_day, "cloud token")} a day`,
      ]}
    >
      <DialogButton label="Edit" subject={name} title={`Edit ${name}`}>
        {(close) => (
          <Loaded from={props.groups}>
            {(groups) => (
              <Form action="Save" onSubmit={(values) => save(values).then(close)} onCancel={close}>
                <GroupTicks groups={groups} initial={person.groups} />
                <Amount
                  label="Runs per minute"
                  name="rate"
                  hint="Leave it empty for this Freehold's usual limit."
                  initial={person.runs_per_minute}
                />
                <div class="sheet-pair">
                  <Amount
                    label="Dollars per day"
                    name="dollars"
                    hint={QUOTA_HINT}
                    initial={person.dollars_per_day}
                    fractions
                  />
                  <Amount
                    label="Tokens per day"
                    name="tokens"
                    hint={QUOTA_HINT}
                    initial={person.tokens_per_day}
                    min={0}
                  />
                </div>
                <Tick label="Admin" name="admin" hint={ADMIN_HINT} initial={person.admin} />
                <Tick
                  label="Disabled"
                  name="disabled"
                  hint="Cannot sign in or use keys. Chats and files are kept."
                  initial={person.disabled}
                />
              </Form>
            )}
          </Loaded>
        )}
      </DialogButton>
      <DialogButton label="Keys" subject={`of ${name}`} title={`Keys of ${name}`}>
        {() => <TheirKeys path={`${path}/keys`} />}
      </DialogButton>
      <DialogButton
        label="Reset password"
        subject={`of ${name}`}
        title={`New password for ${name}`}
      >
        {(close) => <Reset name={name} path={`${path}/link`} close={close} />}
      </DialogButton>
    </Row>
  );
}

function Invite(props: { groups: Group[]; onMade: () => void; close: () => void }) {
  const [made, setMade] = useState<{ name: string; link: string }>();
  const invite = async (values: Values) => {
    const name = values.text("name").trim();
    const person = { name, admin: values.has("admin"), groups: values.all("groups") };
    setMade(await post("/admin/accounts", person));
    props.onMade();
  };
  if (made) return <OneTimeLink {...made} close={props.close} />;
  return (
    <Form action="Create invitation" onSubmit={invite} onCancel={props.close}>
      <Text label="Name" name="name" hint="They sign in with it." required />
      <GroupTicks groups={props.groups} initial={[MEMBERS]} hint="Each group adds its grants." />
      <Tick label="Admin" name="admin" hint={ADMIN_HINT} />
    </Form>
  );
}

function Reset({
  name,
  path,
  close,
}: {
  name: string;
  path: `/admin/accounts/${string}/link`;
  close: () => void;
}) {
  const [link, setLink] = useState("");
  const make = async () => setLink((await post(path)).link);
  if (link) return <OneTimeLink name={name} link={link} close={close} />;
  return (
    <Form action="Create link" onSubmit={make} onCancel={close}>
      <p>Whoever opens the link chooses this account's new password.</p>
    </Form>
  );
}

function OneTimeLink({ name, link, close }: { name: string; link: string; close: () => void }) {
  return (
    <ShownOnce label="Link" value={new URL(link, location.origin).href} onDone={close}>
      Give this link to {name} and nobody else. It works once, to choose a password.
    </ShownOnce>
  );
}

function TheirKeys({ path }: { path: `/admin/accounts/${string}/keys` }) {
  return <KeyRows list={useList(path)} path={path} />;
}
