import { visible } from "../../../chat/Arguments";
import type { ServerChoices, ServerOffer } from "../../../types";
import { CopyButton } from "../../../ui/CopyButton";
import { Choice, Field, ProblemsContext, Tick } from "../../../ui/fields";
import { Problem } from "../../../ui/Problem";
import { People } from "./People";
import { Sorting } from "./Sorting";

interface Props {
  offer: ServerOffer;
  chosen: ServerChoices;
  onChange: (change: ServerChoices) => void;
}

export const isReady = (offer: ServerOffer) => !Object.keys(offer.problems ?? {}).length;

/** One pasted server: what it asks for, its tools, and who gets it. */
export function OfferCard(props: Props) {
  const { offer, chosen, onChange } = props;
  const { problems = {}, secrets = [], tools } = offer;
  return (
    <section class="setting-editor form server-offer" aria-label={`The server ${offer.id}`}>
      <ProblemsContext.Provider value={problems}>
        <div>
          <h3>{offer.id}</h3>
          <code>{visible(offer.url ?? offer.command ?? "")}</code>
        </div>
        <Problem text={problems[""] ?? problems.read_only} />
        {offer.notes?.map((note) => (
          <p key={note} class="hint">
            {note}
          </p>
        ))}
        <Field label="Name" name="name">
          {(control) => (
            <input
              value={chosen.name ?? offer.name}
              autocapitalize="none"
              onInput={(event) => onChange({ name: event.currentTarget.value })}
              {...control}
            />
          )}
        </Field>
        <Questions {...props} />
        {offer.command && <Folders {...props} />}
        {offer.command && <Network {...props} />}
        {offer.url && (
          <Choice
            label="Where it runs"
            name="location"
            hint="Chats that are local-only use no server on the internet."
            options={[
              ["local", "On your own machines"],
              ["cloud", "On the internet"],
            ]}
            initial={offer.location}
            onChange={(location) => onChange({ location: location as "local" | "cloud" })}
          />
        )}
        {secrets.length > 0 && (
          <fieldset>
            <legend>Secrets</legend>
            <p class="hint">
              It gets {secrets.join(", ")}. Secrets are stored encrypted, and never shown again.
              Everyone who gets this server acts with them.
            </p>
          </fieldset>
        )}
        {tools && (
          <Sorting
            tools={tools}
            reading={chosen.read_only ?? []}
            onChange={(names) => onChange({ read_only: names })}
          />
        )}
        {(isReady(offer) || problems.groups) && <People {...chosen} onChange={onChange} />}
        <Problem text={problems.groups} />
      </ProblemsContext.Provider>
    </section>
  );
}

function Questions({ offer, chosen, onChange }: Props) {
  const answer = (id: string, text: string) =>
    onChange({ answers: { ...chosen.answers, [id]: text } });
  return (
    <>
      {offer.questions?.map(({ id, label, secret }) => (
        <Field key={id} label={label} name={`answers.${id}`}>
          {(control) => (
            <input
              type={(secret ? "password" : "text") as "text"}
              autocomplete={secret ? "new-password" : "off"}
              autocapitalize="none"
              value={chosen.answers?.[id] ?? ""}
              onInput={(event) => answer(id, event.currentTarget.value)}
              {...control}
            />
          )}
        </Field>
      ))}
    </>
  );
}

function Folders({ offer, chosen, onChange }: Props) {
  const { folders = [] } = offer;
  if (!folders.length && !offer.tools) return null;
  const choose = (path: string, access: string) =>
    onChange({ writable: { ...chosen.writable, [path]: access === "change" } });
  return (
    <fieldset>
      <legend>Folders</legend>
      <p class="hint">
        It runs in a sandbox, and sees {folders.length ? "only these" : "none"} of your files.
      </p>
      {folders.map(({ path, writable, problem, command }) => (
        <div key={path} class="server-folder">
          <Choice
            label={visible(path)}
            name=""
            options={[
              ["read", "It can only read this"],
              ["change", "It can read and change this"],
            ]}
            initial={writable ? "change" : "read"}
            onChange={(access) => choose(path, access)}
          />
          <Problem text={problem} />
          {command && (
            <>
              <p class="hint">To allow it, run this on Freehold's machine, and then try again.</p>
              <div class="server-command">
                <code>{command}</code>
                <CopyButton text={command} label="Copy the command" />
              </div>
            </>
          )}
        </div>
      ))}
    </fieldset>
  );
}

function Network({ offer, chosen, onChange }: Props) {
  return (
    <fieldset>
      <legend>Network</legend>
      <Tick
        label="Let it reach the internet"
        name="network"
        hint={
          offer.network_reason ?? "Nothing says that it needs to. Installing works without this."
        }
        initial={chosen.network === "public"}
        onChange={(ticked) => onChange({ network: ticked ? "public" : "none" })}
      />
    </fieldset>
  );
}
