import type { ComponentType } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Pending } from "./Pending";

const MISSING = new Error("This page could not be loaded. Check the connection, then reload.");

/** A page whose script is fetched when it is first shown. */
export function lazy<P extends object>(load: () => Promise<{ default: ComponentType<P> }>) {
  let loaded: ComponentType<P> | undefined;
  return function Lazy(props: P) {
    const [{ Page, error }, setState] = useState<{ Page?: ComponentType<P>; error?: Error }>({
      Page: loaded,
    });
    useEffect(() => {
      load().then(
        (module) => {
          loaded = module.default;
          setState({ Page: loaded });
        },
        () => setState({ error: MISSING }),
      );
    }, []);
    if (Page) return <Page {...props} />;
    return (
      <div class="column">
        <Pending error={error} />
      </div>
    );
  };
}
