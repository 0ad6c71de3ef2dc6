import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { ApiError, get, post, put } from "../../api";
import type { PolicyInForce, Replay } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Choice, Field, Text } from "../../ui/fields";
import { Section } from "../parts/Sheet";
import { Replayed } from "./Replayed";

type Texts = Record<string, string>;

const EXAMPLE = `@id("no-shell-network")
@reason("Commands stay offline here.")
forbid (principal, action, resource == Tool::"shell")
when { context.effect == "outward" };`;

/** Quotes the line that an error names, as the editor has no line numbers. */
function withItsLine(error: Error, texts: Texts) {
  const [, name = "", line] = /^(.+?), line (\d+): /.exec(error.message) ?? [];
  const text = texts[name]?.split("\n")[Number(line) - 1]?.trim();
  return text ? new Error(`${error.message}\n${line} | ${text}`) : error;
}

function Editors(props: { texts: Texts; onChange: (texts: Texts) => void; hint: string }) {
  const { texts, onChange, hint } = props;
  return (
    <>
      {Object.entries(texts).map(([name, text]) => (
        <Field key={name} label={name} hint={hint}>
          {(control) => (
            <textarea
              value={text}
              placeholder={EXAMPLE}
              spellcheck={false}
              autocapitalize="none"
              onInput={(event) => onChange({ ...texts, [name]: event.currentTarget.value })}
              {...control}
            />
          )}
        </Field>
      ))}
    </>
  );
}

function Rival({ policies }: { policies: Texts }) {
  return (
    <details open>
      <summary>What is saved now</summary>
      {Object.entries(policies).map(([name, text]) => (
        <Fragment key={name}>
          <p class="hint">{name}</p>
          <pre class="sheet-text">{text}</pre>
        </Fragment>
      ))}
      {!Object.keys(policies).length && <p class="hint">Nothing.</p>}
    </details>
  );
}

export function Draft(props: { inForce: PolicyInForce; onSaved: () => Promise<void> }) {
  // As it was when the editing began, however often the page has been loaded since.
  const [first] = useState(props.inForce);
  const [base, setBase] = useState(first.version);
  const [policies, setPolicies] = useState<Texts>(
    Object.keys(first.policies).length ? first.policies : { rules: "" },
  );
  const [files, setFiles] = useState(first.files);
  const [rival, setRival] = useState<Texts>();
  const [last, setLast] = useState<{
    policies: Texts;
    files: Texts;
    days: number;
    replay: Replay;
  }>();
  const triesFiles = Object.entries(files).some(([name, text]) => text !== first.files[name]);
  const stale = last?.policies !== policies || last.files !== files;

  const replay = async (values: Values) => {
    const days = Number(values.text("days"));
    setLast(undefined);
    try {
      const draft = { policies, days, files: triesFiles ? files : null };
      setLast({ policies, files, days, replay: await post("/admin/policy/replay", draft) });
    } catch (error) {
      throw withItsLine(error as Error, { ...files, ...policies });
    }
  };
  const save = async () => {
    try {
      setBase((await put("/admin/policy", { policies, base })).version);
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 409) {
        throw withItsLine(error as Error, policies);
      }
      const now = await get("/admin/policy");
      setRival(now.policies);
      setBase(now.version);
      throw new Error(
        "Not saved: the policies have changed since you began. Your draft is still here. Save again to replace them all with it.",
      );
    }
    setRival(undefined);
    await props.onSaved();
  };
  const add = async (values: Values) => {
    const name = values.text("name");
    if (Object.hasOwn(policies, name)) throw new Error(`The draft already has ${name}.`);
    setPolicies({ ...policies, [name]: "" });
  };
  return (
    <Section
      title="Change the rules"
      hint="Write rules, replay past calls to see what they would change, and then save. A rule here can deny, ask, limit or mask, and can waive a shipped rule that asks."
      actions={
        <DialogButton label="Add a policy" title="Add a policy to the draft" class="button">
          {(close) => (
            <Form action="Add" onSubmit={(values) => add(values).then(close)} onCancel={close}>
              <Text
                label="Name"
                name="name"
                hint="Up to 64 small letters, digits, - and _"
                pattern="[a-z0-9][a-z0-9_\-]{0,63}"
                placeholder="mail"
                required
              />
            </Form>
          )}
        </DialogButton>
      }
    >
      <div class="policy-draft">
        <Form action="Replay" onSubmit={replay}>
          <Editors texts={policies} onChange={setPolicies} hint="Empty it to remove it." />
          {Object.keys(files).length > 0 && (
            <details>
              <summary>Try a change to the locked files</summary>
              <Editors
                texts={files}
                onChange={setFiles}
                hint="It can be replayed, but not saved."
              />
            </details>
          )}
          <Choice
            label="Calls to replay"
            name="days"
            initial="30"
            options={[
              ["1", "From the last day"],
              ["7", "From the last 7 days"],
              ["30", "From the last 30 days"],
              ["365", "From the last year"],
            ]}
          />
        </Form>
      </div>
      {last && (
        <Replayed
          replay={last.replay}
          days={last.days}
          texts={triesFiles ? { ...last.files, ...last.policies } : last.policies}
          stale={stale}
        />
      )}
      {last && triesFiles && (
        <p class="hint">
          This draft changes a locked file, so it cannot be saved here. Copy that text to{" "}
          <code>policies/</code> in Freehold's home.
        </p>
      )}
      {!stale && !triesFiles && (
        <div class="policy-draft">
          <Form action="Save" done="Saved, and in force." onSubmit={save}>
            {rival && <Rival policies={rival} />}
          </Form>
        </div>
      )}
    </Section>
  );
}
