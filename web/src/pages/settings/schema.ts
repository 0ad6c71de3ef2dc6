/** Reads the JSON Schemas that the server makes of its settings. */

import type { SettingChoices } from "../../types";

export type Table = Record<string, unknown>;

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  anyOf?: Schema[];
  type?: string;
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  const?: unknown;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: Schema | boolean;
  patternProperties?: Record<string, Schema>;
  // These are Freehold's own hints, which docs/architecture.md describes.
  advanced?: boolean;
  format?: string;
  choices?: Exclude<keyof SettingChoices, "roots">;
  labels?: Record<string, string>;
  shown_if?: Record<string, unknown[]>;
  /** `expand` sets this where the value may be null. */
  nullable?: boolean;
}

export const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value);
export const tableOf = (value: unknown): Table => (isTable(value) ? value : {});
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const same = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);

/** Follow a reference, and take null out of a union. The parts of the schema are left as they are. */
function unwrap(schema: Schema, defs: Record<string, Schema>): Schema {
  const { $ref, anyOf, ...own } = schema;
  if ($ref) {
    // A class's name and docstring are written for programmers.
    const { title, description, ...target } = defs[$ref.replace("#/$defs/", "")] ?? {};
    return unwrap({ ...target, ...own }, defs);
  }
  if (!anyOf) return schema;
  const members = anyOf.filter((member) => member.type !== "null");
  if (members.length < anyOf.length) own.nullable = true;
  if (members.length === 1) return unwrap({ ...members[0], ...own }, defs);
  return { ...own, anyOf: members.map((member) => unwrap(member, defs)) };
}

/** Return the schema without references, and with a dictionary's values under `items`. */
export function expand(given: Schema, defs = given.$defs ?? {}): Schema {
  const schema = { ...unwrap(given, defs) };
  if (schema.const !== undefined) schema.enum = [schema.const];
  if (schema.properties) {
    const fields = Object.entries(schema.properties);
    schema.properties = Object.fromEntries(fields.map(([key, one]) => [key, expand(one, defs)]));
  } else if (schema.type === "array" || schema.type === "object") {
    const values = Object.values(schema.patternProperties ?? {})[0] ?? schema.additionalProperties;
    const { choices, format, labels } = schema;
    const item = schema.items ?? (isTable(values) ? values : {});
    schema.items = { choices, format, labels, ...expand(item, defs) };
  }
  return schema;
}

/** The schema of the secret that this field is, or may be. */
export const secretIn = (schema: Schema) =>
  [schema, ...(schema.anyOf ?? [])].find((one) => one.properties?.stored);

export const hasFields = (schema: Schema) => Boolean(schema.properties && !secretIn(schema));

export function titleOf(schema: Schema, key: string): string {
  const words = key.replaceAll("_", " ");
  return schema.title ?? words.charAt(0).toUpperCase() + words.slice(1);
}

export function labelOf(schema: Schema, value: unknown): string {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return schema.labels && Object.hasOwn(schema.labels, text) ? String(schema.labels[text]) : text;
}

/** The fields of a table that apply, given what its other fields hold. */
export function shownFields(schema: Schema, table: Table): [string, Schema][] {
  const fields = schema.properties ?? {};
  const holds = ([key, values]: [string, unknown[]]) =>
    values.includes(table[key] ?? fields[key]?.default ?? null);
  return Object.entries(fields).filter(([, one]) =>
    Object.entries(one.shown_if ?? {}).every(holds),
  );
}

/** What is sent of a value: the fields that are set and shown. Undefined if there is nothing. */
export function toSend(schema: Schema, value: unknown, required = true): unknown {
  const { items } = schema;
  if (hasFields(schema)) {
    if (value == null && !required) return undefined;
    const table = tableOf(value);
    const fields = shownFields(schema, table)
      .map(([key, one]) => [key, toSend(one, table[key], schema.required?.includes(key) ?? false)])
      .filter(([, sent]) => sent !== undefined);
    return fields.length || required || schema.nullable ? Object.fromEntries(fields) : undefined;
  }
  if (items && Array.isArray(value)) return value.map((one) => toSend(items, one));
  if (items && isTable(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, toSend(items, one)]));
  }
  return value ?? undefined;
}

/** Carry the edits that led from `old` to `mine` over to a newer version. */
export function rebase(old: unknown, mine: unknown, newer: unknown): unknown {
  if (same(old, mine)) return newer;
  if (!isTable(mine) || !isTable(newer) || "new_secret" in mine) return mine;
  const keys = [...new Set([...Object.keys(newer), ...Object.keys(mine)])];
  const fields = keys.map((key) => [key, rebase(tableOf(old)[key], mine[key], newer[key])]);
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}
