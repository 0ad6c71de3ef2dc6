import { useState } from "preact/hooks";
import { post } from "../../api";
import type { Replay } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Choice, Field, Text } from "../../ui/fields";
import { Section } from "../parts/Sheet";
import { Replayed } from "./Replayed";

type Files = Record<string, string>;

const EXAMPLE = `@id("no-shell-network")
@reason("Commands stay offline here.")
forbid (principal, action, resource == Tool::"shell")
when { context.effect == "outward" };`;

/** Quotes the line that an error names, as the editor has no line numbers. */
function withItsLine(error: Error, files: Files) {
  const [, name = "", line] = /^(.+?), line (\d+): /.exec(error.message) ?? [];
  const text = files[name]?.split("\n")[Number(line) - 1]?.trim();
  return text ? new Error(`${error.message}\n${line} | ${text}`) : error;
}

export function Draft({ initial }: { initial: Files }) {
  const [files, setFiles] = useState<Files>(
    Object.keys(initial).length ? initial : { "rules.cedar": "" },
  );
  const [last, setLast] = useState<{ files: Files; days: number; replay: Replay }>();
  const replay = async (values: Values) => {
    const days = Number(values.text("days"));
    setLast(undefined);
    try {
      setLast({ files, days, replay: await post("/admin/policy/replay", { files, days }) });
    } catch (error) {
      throw withItsLine(error as Error, files);
    }
  };
  const add = async (values: Values) => {
    const name = values
      .text("name")
      .trim()
      .replace(/(\.cedar)?$/i, ".cedar");
    if (name in files) throw new Error(`The draft already has ${name}.`);
    if (/^\.|\//.test(name)) throw new Error("A name has no slash, and no dot in front.");
    setFiles({ ...files, [name]: "" });
  };
  return (
    <Section
      title="Try a draft"
      hint={
        <>
          See what other rules would have done to past calls.{" "}
          <strong>Nothing is saved here.</strong> To put a draft in force, copy its files to{" "}
          <code>policies/</code> in Freehold's home.
        </>
      }
      actions={
        <DialogButton label="Add a file" title="Add a file to the draft" class="button">
          {(close) => (
            <Form action="Add" onSubmit={(values) => add(values).then(close)} onCancel={close}>
              <Text label="Name" name="name" placeholder="mail.cedar" required />
            </Form>
          )}
        </DialogButton>
      }
    >
      <div class="policy-draft">
        <Form action="Replay" onSubmit={replay}>
          {Object.entries(files).map(([name, text]) => (
            <Field key={name} label={name}>
              {(control) => (
                <textarea
                  value={text}
                  placeholder={EXAMPLE}
                  spellcheck={false}
                  autocapitalize="none"
                  onInput={(event) => setFiles({ ...files, [name]: event.currentTarget.value })}
                  {...control}
                />
              )}
            </Field>
          ))}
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
      {last && <Replayed {...last} stale={last.files !== files} />}
    </Section>
  );
}
