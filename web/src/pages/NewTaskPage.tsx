import { useRef } from "preact/hooks";
import { newKey, post } from "../api";
import { chatsChanged } from "../chat/finding/lists";
import { navigate } from "../router";
import { Form, type Values } from "../ui/Form";
import { Prose, Tick } from "../ui/fields";
import { useResource } from "../ui/useResource";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import { readHandover } from "./tasks/handover";
import { RepositoryFields, ReturnFields } from "./tasks/TermFields";

const TEXTS = [
  "objective",
  "boundaries",
  "evidence_wanted",
  "repository",
  "revision",
  "notify",
  "thread",
];

export default function NewTaskPage() {
  const options = useResource("/tasks/options");
  // The key stays until the terms change, so that sending again cannot start a second task.
  const sent = useRef({ terms: "", key: "" });
  const submit = async (values: Values, form: HTMLFormElement) => {
    const file = form.querySelector<HTMLInputElement>("[name=handover]")?.files?.[0];
    const body = {
      ...Object.fromEntries(TEXTS.map((name) => [name, values.text(name).trim() || undefined])),
      review: values.has("review"),
      handover: file && (await readHandover(file)),
    };
    if (!values.text("objective").trim()) throw new Error("Say what the objective is.");
    const terms = JSON.stringify(body);
    if (terms !== sent.current.terms) sent.current = { terms, key: newKey() };
    const { id } = await post("/tasks", body, sent.current.key);
    chatsChanged();
    navigate(`/tasks/${id}`, { replace: true });
  };

  return (
    <Sheet title="New task" hint="The agent works alone, and stops only to ask or to report.">
      <Loaded from={options}>
        {({ repositories, return_addresses, review }) => (
          <Form action="Start task" onSubmit={submit} onCancel={() => navigate("/tasks")}>
            <Prose
              label="Objective"
              name="objective"
              hint="What to do, and all that it needs to know."
              initial=""
              required
            />
            <Prose
              label="Boundaries"
              name="boundaries"
              hint="What it must not do or change."
              initial=""
              rows={2}
            />
            <Prose
              label="Evidence wanted"
              name="evidence_wanted"
              hint="What would show that it is done."
              initial=""
              rows={2}
            />
            <RepositoryFields names={repositories} />
            <ReturnFields addresses={return_addresses} />
            <Tick
              label="Review"
              name="review"
              hint="A fresh agent checks the result, and sends its findings back before you see it."
              initial={review}
            />
          </Form>
        )}
      </Loaded>
    </Sheet>
  );
}
