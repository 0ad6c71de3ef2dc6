import { useState } from "preact/hooks";
import { post } from "../../api";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Choice, Text, Ticks } from "../../ui/fields";
import { KeyRows } from "../parts/KeyRows";
import { Section } from "../parts/Sheet";
import { ShownOnce } from "../parts/ShownOnce";
import { useList } from "../parts/useList";
import { Connect } from "./Connect";

const SCOPES = [
  {
    name: "openai",
    description: "Use your models and agents through OpenAI's, Anthropic's or Ollama's API.",
  },
  { name: "chats", description: "Read and write your chats." },
  { name: "decisions", description: "Approve calls and answer questions." },
  { name: "library", description: "Read and add files." },
  { name: "knowledge", description: "Search and add documents." },
  { name: "memory", description: "Recall and add memories." },
  { name: "skills", description: "Read and write skills, and settle their proposals." },
  { name: "models", description: "See your models, and keep one loaded." },
  { name: "tasks", description: "Supervise tasks: submit, answer, steer and cancel them." },
  { name: "accept", description: "With tasks: accept finished work." },
  {
    name: "local",
    description:
      "With tasks: see local-only ones. Never give this to a program that uses a cloud model.",
  },
  { name: "inbox", description: "Send work to the inbox, also by voice, and read its reports." },
  { name: "alerts", description: "Send alerts, as Alertmanager does. It can read nothing." },
  { name: "schedules", description: "See your schedules, and run them." },
  { name: "browser", description: "See and use your browser, with all its sign-ins." },
  { name: "metrics", description: "Read the metrics, as Prometheus does." },
  { name: "admin", description: "Manage people, groups and models." },
];

export function Keys({ admin }: { admin: boolean }) {
  const keys = useList("/keys");
  return (
    <Section
      title="API keys"
      hint="A key lets a program, such as Claude Code or Home Assistant, act as you."
      actions={
        <>
          <DialogButton label="Connect a program" title="Connect a program" class="button" wide>
            {(close) => <Connect onMade={keys.reload} close={close} />}
          </DialogButton>
          <DialogButton label="New key" title="New key" class="button">
            {(close) => <NewKey admin={admin} onMade={keys.reload} close={close} />}
          </DialogButton>
        </>
      }
    >
      <KeyRows list={keys} path="/keys" />
    </Section>
  );
}

function NewKey(props: { admin: boolean; onMade: () => void; close: () => void }) {
  const [key, setKey] = useState("");
  const [access, setAccess] = useState("some");
  const make = async (values: Values) => {
    const scopes = access === "all" ? null : values.all("scopes");
    if (scopes?.length === 0) throw new Error("Tick at least one scope.");
    const made = await post("/keys", {
      name: values.text("name"),
      scopes,
      expires_in_days: values.number("days") ?? undefined,
    });
    setKey(made.key);
    props.onMade();
  };

  if (key) {
    return (
      <ShownOnce label="Your key" value={key} onDone={props.close}>
        Copy it now. It is shown only this once.
      </ShownOnce>
    );
  }
  return (
    <Form action="Create key" onSubmit={make} onCancel={props.close}>
      <Text label="Name" name="name" hint="The program or device that will use it." required />
      <div class="sheet-pair">
        <Choice
          label="Access"
          name="access"
          onChange={setAccess}
          options={[
            ["some", "Chosen scopes"],
            ["all", "All that I can do"],
          ]}
        />
        <Choice
          label="Expires"
          name="days"
          initial="90"
          options={[
            ["7", "In 7 days"],
            ["30", "In 30 days"],
            ["90", "In 90 days"],
            ["365", "In a year"],
            ["", "Never"],
          ]}
        />
      </div>
      {access === "some" && (
        <Ticks
          label="Scopes"
          name="scopes"
          options={SCOPES.filter(({ name }) => props.admin || !["admin", "metrics"].includes(name))}
          initial={["openai"]}
        />
      )}
    </Form>
  );
}
