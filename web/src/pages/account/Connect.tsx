import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, post } from "../../api";
import { CopyButton } from "../../ui/CopyButton";
import { Form, type Values } from "../../ui/Form";
import { Choice, Text } from "../../ui/fields";
import { useResource } from "../../ui/useResource";
import { type Connection, PROGRAMS, type Program } from "./programs";
import "./connect.css";

const LOOPBACK = /^https?:\/\/(localhost|127\.[\d.]+|\[::1\])(:|\/|$)/;

/** Makes a key for a program, and shows what to tell that program. */
export function Connect(props: { onMade: () => void; close: () => void }) {
  const models = useResource("/models");
  const options = useResource("/options");
  const [program, setProgram] = useState(PROGRAMS[0] as Program);
  const [picked, setPicked] = useState("");
  const [made, setMade] = useState<Connection>();

  if (made) return <Instructions program={program} connection={made} close={props.close} />;
  if (!models.data || !options.data) {
    return <p role="status">{(models.error ?? options.error)?.message ?? "Loading…"}</p>;
  }

  const granted = models.data.items.filter((model) => model.granted);
  const agents = program.needsModel ? [] : options.data.agents;
  const choices = [
    ...granted.map(({ name, location }): [string, string] => [
      name,
      location === "cloud" ? `${name} (in the cloud)` : name,
    ]),
    ...agents
      .filter((agent) => !granted.some(({ name }) => name === agent.name))
      .map(({ name }): [string, string] => [name, `${name} (an agent, with its own tools)`]),
  ];
  const names = choices.map(([name]) => name);
  const model = [picked, options.data.default_model, ...names].find((one) => names.includes(one));
  if (!model) return <p>You have no model yet. Ask an admin for one.</p>;
  const window = granted.find(({ name }) => name === model)?.window ?? null;

  const make = async (values: Values) => {
    const known = window ?? (await askForWindow(program, model));
    const { key, address } = await post("/keys", {
      name: values.text("name") || program.name,
      scopes: ["openai"],
    });
    setMade({ address, key, model, window: known });
    props.onMade();
  };
  return (
    <Form action="Create key" onSubmit={make} onCancel={props.close}>
      <p>The program gets a key of its own, for your models and agents. You can revoke it here.</p>
      <Choice
        label="Program"
        name="program"
        options={PROGRAMS.map(({ name }) => [name, name])}
        onChange={(chosen) => setProgram(PROGRAMS.find(({ name }) => name === chosen) ?? program)}
      />
      <Choice
        key={program.name}
        label="Model"
        name="model"
        options={choices}
        initial={model}
        onChange={setPicked}
        hint={warningOf(program, window)}
      />
      <Text label="Name of the key" name="name" hint="Leave it empty to use the program's name." />
    </Form>
  );
}

/** Freehold learns a model's window at its first use, or when a preflight depends on it. */
async function askForWindow({ leastWindow }: Program, model: string) {
  if (!leastWindow) return null;
  await post("/preflight", { model, needs: { context: leastWindow } });
  return (await get("/models")).items.find(({ name }) => name === model)?.window ?? null;
}

function warningOf({ name, leastWindow }: Program, window: number | null) {
  if (!(window && leastWindow && window < leastWindow)) return undefined;
  return (
    `This model reads ${window.toLocaleString()} tokens at a time. ${name} needs at least ` +
    `${leastWindow.toLocaleString()} to work well. ` +
    "An admin can raise that under Admin > Models, in the model's Options."
  );
}

function Instructions(props: { program: Program; connection: Connection; close: () => void }) {
  const { program, connection } = props;
  const warning = warningOf(program, connection.window);
  const steps = useRef<HTMLParagraphElement>(null);
  useLayoutEffect(() => steps.current?.focus(), []);
  return (
    <div class="form connect">
      <p ref={steps} tabIndex={-1}>
        {program.steps} <strong>The key is shown only this once.</strong>
      </p>
      {Object.entries(program.lines(connection)).map(([label, text]) => (
        <figure key={label} aria-label={label}>
          <figcaption>{label}</figcaption>
          <div>
            <pre>{text}</pre>
            <CopyButton text={text} label={`Copy: ${label}`} />
          </div>
        </figure>
      ))}
      {warning && <p class="hint">{warning}</p>}
      {LOOPBACK.test(connection.address) && (
        <p class="hint">
          This address works only on Freehold's own machine. For a program elsewhere, start Freehold
          with <code>scripts/run --host 0.0.0.0</code>, and replace the address with this machine's
          on your network.
        </p>
      )}
      <div class="actions">
        <button type="button" class="primary" onClick={props.close}>
          Done
        </button>
      </div>
    </div>
  );
}
