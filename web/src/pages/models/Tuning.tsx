import { put } from "../../api";
import { HOST_CHANGED } from "../../Notices";
import type { Tuning } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount, Choice } from "../../ui/fields";

export function tuningOf(values: Values): Tuning {
  const number = (name: keyof Tuning) => values.number(name) ?? undefined;
  return {
    size: (values.text("size") || undefined) as Tuning["size"],
    thinking: (values.text("thinking") || undefined) as Tuning["thinking"],
    thinking_budget: number("thinking_budget"),
    temperature: number("temperature"),
    top_p: number("top_p"),
    top_k: number("top_k"),
    min_p: number("min_p"),
    presence_penalty: number("presence_penalty"),
  };
}

export function TuningFields({ tuning }: { tuning: Tuning }) {
  return (
    <>
      <Choice
        label="Size"
        name="size"
        initial={tuning.size}
        hint="A small model gets a short prompt, few tools and more guidance."
        options={[
          ["", "Default"],
          ["small", "Small"],
          ["large", "Large"],
        ]}
      />
      <div class="sheet-pair">
        <Choice
          label="Thinking"
          name="thinking"
          initial={tuning.thinking}
          hint="A chat can still switch it."
          options={[
            ["", "Default"],
            ["off", "Off"],
            ["on", "On"],
          ]}
        />
        <Amount
          label="Thinking budget"
          name="thinking_budget"
          initial={tuning.thinking_budget}
          hint="In tokens for each reply."
        />
      </div>
      <p class="hint">Leave a field empty to keep the model's default.</p>
      <div class="sheet-pair">
        <Amount label="Temperature" name="temperature" initial={tuning.temperature} fractions />
        <Amount
          label="Presence penalty"
          name="presence_penalty"
          initial={tuning.presence_penalty}
          min={-2}
          fractions
        />
        <Amount label="Top p" name="top_p" initial={tuning.top_p} fractions />
        <Amount label="Top k" name="top_k" initial={tuning.top_k} min={0} />
        <Amount label="Min p" name="min_p" initial={tuning.min_p} fractions />
      </div>
    </>
  );
}

export function TuneButton({ name, tuning }: { name: string; tuning: Tuning }) {
  const save = async (values: Values) => {
    await put(`/admin/models/${encodeURIComponent(name)}/tuning`, tuningOf(values));
    dispatchEvent(new Event(HOST_CHANGED));
  };
  return (
    <DialogButton label="Adjust" subject={name} title={`Adjust ${name}`}>
      {(close) => (
        <Form action="Save" onSubmit={(values) => save(values).then(close)} onCancel={close}>
          <TuningFields tuning={tuning} />
        </Form>
      )}
    </DialogButton>
  );
}
