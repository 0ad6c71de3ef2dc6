/** Turns an entry into lines that a person can read, under the titles that its form has. */

import { isTable, labelOf, type Schema, titleOf } from "./schema";

const SECRET_SOURCES = ["stored", "personal", "hidden"];

function describeSecret(value: Record<string, unknown>): string {
  if (value.hidden) return "Not shown";
  return value.personal ? `Each person's secret ${value.personal}` : "A stored secret";
}

export interface Fact {
  title: string;
  text: string;
  /** Two secrets have the same text, and this tells them apart. */
  value: unknown;
}

/** Each value that is set in an entry. `schema` has been expanded. */
export function factsOf(schema: Schema, value: unknown, titles: string[] = []): Fact[] {
  const fact = (text: string) => [{ title: titles.join(" › "), text, value }];
  const item = schema.items ?? {};
  if (value == null) return [];
  if (Array.isArray(value)) {
    if (!value.some(isTable))
      return fact(value.map((one) => labelOf(item, one)).join(", ") || "None");
    return value.flatMap((one, at) => factsOf(item, one, [...titles, `${at + 1}`]));
  }
  if (!isTable(value)) return fact(labelOf(schema, value));
  const isSecret = SECRET_SOURCES.some((key) => key in value && !schema.items?.type);
  if (isSecret) return fact(describeSecret(value));
  return Object.entries(value).flatMap(([key, one]) => {
    const field = schema.properties?.[key];
    const title = schema.items ? key : titleOf(field ?? {}, key);
    return factsOf(field ?? item, one, [...titles, title]);
  });
}
