import { put, remove } from "../../api";
import { HOST_CHANGED } from "../../Notices";
import type { ModelPlacement } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Amount } from "../../ui/fields";
import { dollars } from "../parts/format";

const UNIT = "Dollars per million tokens.";

export function priceFact({ price, price_from }: ModelPlacement) {
  if (!price) return null;
  const cached = price.cached === null ? "" : `${dollars(price.cached)} cached, `;
  const words = `${dollars(price.input)} in, ${cached}${dollars(price.output)} out per million tokens`;
  return price_from === "assumed" ? `${words} (assumed)` : words;
}

export function PriceButton({ name, model }: { name: string; model: ModelPlacement }) {
  const path = `/admin/models/${encodeURIComponent(name)}/price`;
  const save = async (values: Values) => {
    const [input, output, cached] = ["input", "output", "cached"].map((n) => values.number(n));
    if (input === null && output === null && cached === null) await remove(path);
    else if (input === null || output === null) throw new Error("Give both prices, or neither.");
    else await put(path, { input, output, cached });
    dispatchEvent(new Event(HOST_CHANGED));
  };
  const own = model.price_from === "page" ? model.price : null;
  return (
    <DialogButton label="Set price" subject={name} title={`Price of ${name}`}>
      {(close) => (
        <Form action="Save" onSubmit={(values) => save(values).then(close)} onCancel={close}>
          <p class="hint">
            The spending limits count this price, now {priceFact(model)}. Enter 0 if you pay a flat
            rate. Leave the fields empty to go back to the model's usual price.
          </p>
          <div class="sheet-pair">
            <Amount label="Input price" name="input" hint={UNIT} initial={own?.input} fractions />
            <Amount
              label="Output price"
              name="output"
              hint={UNIT}
              initial={own?.output}
              fractions
            />
          </div>
          <Amount
            label="Price of cached input"
            name="cached"
            hint="Only if it is lower."
            initial={own?.cached}
            fractions
          />
        </Form>
      )}
    </DialogButton>
  );
}
