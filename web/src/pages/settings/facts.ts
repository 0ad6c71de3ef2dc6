/** Turns an entry into lines that a person can read, under the titles that its form has. */

import { isTable, labelOf, type Schema, secretIn, titleOf } from "./schema";

export interface Fact {
  title: string;
  text: string;
  /** Two secrets have the same text, and this tells them apart. */
  value: unknown;
  isSecret?: boolean;
}

const isHidden = (value: unknown) => isTable(value) && value.hidden === true;

/** Each value that is set in an entry. `schema` has been expanded. */
export function factsOf(schema: Schema, value: unknown, titles: string[] = []): Fact[] {
  const fact = (text: string, isSecret = false) => [
    { title: titles.join(" › ") || (schema.title ?? ""), text, value, isSecret },
  ];
  const item = schema.items ?? {};
  if (value == null) return [];
  // A model's adjustments have a field that is called hidden.
  const isWithheld = !schema.properties?.hidden && [value].flat().some(isHidden);
  if (isWithheld) return fact("Not shown", true);
  if (Array.isArray(value)) {
    if (value.some(isTable)) {
      return value.flatMap((one, at) => factsOf(item, one, [...titles, `${at + 1}`]));
    }
    return fact(value.map((one) => labelOf(item, one)).join(", ") || "None");
  }
  if (!isTable(value)) return fact(labelOf(schema, value));
  if (secretIn(schema)) {
    return value.personal ? fact(`Each person's ${value.personal}`) : fact("A secret", true);
  }
  return Object.entries(value).flatMap(([key, one]) => {
    const field = schema.properties?.[key];
    const title = schema.items ? key : titleOf(field ?? {}, key);
    return factsOf(field ?? item, one, [...titles, title]);
  });
}
