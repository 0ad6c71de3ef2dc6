import type { ComponentChildren } from "preact";
import { Pending } from "../../ui/Pending";
import { Problem } from "../../ui/Problem";

export interface Resource<T> {
  data?: T;
  error?: Error;
}

/** What was last loaded stays in view below an error, so a lost connection hides nothing. */
export function Loaded<T>(props: {
  from: Resource<T>;
  loading?: string;
  children: (data: T) => ComponentChildren;
}) {
  const { data, error } = props.from;
  return (
    <>
      <Problem text={error?.message} />
      {data !== undefined && props.children(data)}
      {data === undefined && !error && <Pending text={props.loading} />}
    </>
  );
}
