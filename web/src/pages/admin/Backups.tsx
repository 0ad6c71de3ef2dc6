import { useState } from "preact/hooks";
import { post, put, remove } from "../../api";
import type { Backup, BackupPlan, BackupStatus } from "../../types";
import { Confirm, DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount, Choice, Field, Text } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { bytes, moment } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";

type Reload = () => Promise<unknown>;

const PATH = "/admin/backups";

const zoneOf = (plan?: { timezone: string } | null) =>
  plan?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;

export function Backups() {
  const state = useResource(PATH);
  usePoll(state.reload, { everyMs: state.data?.running ? 1000 : 10_000 });
  return (
    <Loaded from={state}>
      {(now) => (
        <>
          <Nightly {...now} reload={state.reload} />
          <Section
            title="Your backups"
            hint="To go back to one, stop Freehold and run: freehold restore FILE --replace"
          >
            <Rows list={{ data: now.backups }} empty="There is no backup here.">
              {(backup) => <BackupRow key={backup.path} {...backup} />}
            </Rows>
          </Section>
        </>
      )}
    </Loaded>
  );
}

function Nightly({ plan, running, failure, last_good, reload }: BackupStatus & { reload: Reload }) {
  const backUp = useAction(() => post(PATH).then(reload));
  const busy = running || backUp.busy;
  const latest = last_good
    ? `The last good backup is from ${moment(last_good.taken_at)}.`
    : "There is no good backup yet.";
  return (
    <Section
      title="Nightly backups"
      hint="A copy of everyone's chats, files and settings, made while Freehold runs."
      actions={
        plan && (
          <button type="button" aria-disabled={busy} onClick={() => busy || backUp.run()}>
            Back up now
          </button>
        )
      }
    >
      <p role="status">{running ? "A backup is being made." : latest}</p>
      <Problem text={backUp.error} />
      <Problem text={failure && `The backup of ${moment(failure.at)} failed. ${failure.cause}`} />
      {plan ? <PlanRow plan={plan} reload={reload} /> : <PlanForm onSaved={reload} />}
    </Section>
  );
}

function PlanRow({ plan, reload }: { plan: BackupPlan; reload: Reload }) {
  return (
    <ul class="sheet-rows">
      <Row
        title={plan.folder}
        tags={<Encryption encrypted={plan.encrypted} />}
        facts={[
          `Every day at ${plan.time} (${plan.timezone})`,
          `keeps the latest ${plan.keep}`,
          `next on ${moment(plan.next)}`,
        ]}
        below={
          plan.on_home_disk && (
            <p class="hint">
              This folder is on the same disk as Freehold. If that disk fails, the backups go with
              it.
            </p>
          )
        }
      >
        <DialogButton label="Change" title="Change the nightly backups">
          {(close) => (
            <PlanForm plan={plan} onSaved={() => reload().then(close)} onCancel={close} />
          )}
        </DialogButton>
        <Confirm
          label="Switch off"
          title="Switch nightly backups off?"
          onConfirm={() => remove(`${PATH}/plan`).then(reload)}
        >
          No more are made. Those in the folder stay.
        </Confirm>
      </Row>
    </ul>
  );
}

function PlanForm(props: { plan?: BackupPlan; onSaved: Reload; onCancel?: () => void }) {
  const { plan } = props;
  const initial = !plan ? "new" : plan.encrypted ? "same" : "none";
  const [protection, setProtection] = useState(initial);
  const options: [string, string][] = [
    ["new", plan?.encrypted ? "Use a new passphrase" : "Encrypt with a passphrase"],
    ["none", "Do not encrypt"],
  ];
  if (plan?.encrypted) options.unshift(["same", "Keep the passphrase"]);

  const save = async (values: Values) => {
    if (values.text("passphrase") !== values.text("again"))
      throw new Error("The two passphrases differ.");
    await put(`${PATH}/plan`, {
      folder: values.text("folder"),
      time: values.text("time"),
      timezone: zoneOf(plan),
      keep: values.number("keep"),
      ...(protection === "new" && { passphrase: values.text("passphrase") }),
      ...(protection === "none" && { passphrase: null }),
    });
    await props.onSaved();
  };

  return (
    <Form action="Save and back up" onSubmit={save} onCancel={props.onCancel}>
      <Text
        label="Folder"
        name="folder"
        hint="Another disk is best. First name it on Freehold's machine: freehold roots add --backups FOLDER"
        placeholder="/mnt/backup/freehold"
        initial={plan?.folder}
        required
      />
      <Field
        label="Time"
        hint={`In ${zoneOf(plan)}. If the machine is off then, the backup is made when it is back.`}
      >
        {(control) => (
          <input
            type="time"
            name="time"
            defaultValue={plan?.time ?? "03:30"}
            required
            {...control}
          />
        )}
      </Field>
      <Amount label="Backups to keep" name="keep" initial={plan?.keep ?? 7} required />
      <Choice
        label="Encryption"
        name="protection"
        hint="Without it, anyone who gets a backup can read all that Freehold holds."
        options={options}
        initial={initial}
        onChange={setProtection}
      />
      {protection === "new" && (
        <>
          <Text
            label="Passphrase"
            name="passphrase"
            kind="password"
            hint="Write it down, away from this machine. Nobody can restore a backup without it."
            autocomplete="new-password"
            minLength={8}
            required
          />
          <Text
            label="The same again"
            name="again"
            kind="password"
            autocomplete="new-password"
            required
          />
        </>
      )}
    </Form>
  );
}

function BackupRow({ path, size, taken_at, good, encrypted, nightly }: Backup) {
  return (
    <Row
      title={moment(taken_at)}
      tags={
        <>
          {!good && <Tag tone="bad">Incomplete</Tag>}
          <Encryption encrypted={encrypted} />
        </>
      }
      facts={[bytes(size), !nightly && "made by a command", path]}
    />
  );
}

function Encryption({ encrypted }: { encrypted: boolean }) {
  return encrypted ? <Tag tone="good">Encrypted</Tag> : <Tag tone="wary">Not encrypted</Tag>;
}
