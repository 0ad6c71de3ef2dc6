import { post, remove } from "../../api";
import { Link } from "../../router";
import type { ToolServer } from "../../types";
import { useAccount } from "../../ui/account";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { webAddress } from "../../ui/webAddress";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import type { List } from "../parts/useList";
import { ToolList } from "./ToolList";

const STATES = {
  ready: <Tag tone="good">Ready</Tag>,
  needs_sign_in: <Tag tone="wary">Needs you to sign in</Tag>,
  needs_secret: <Tag tone="wary">Needs a secret</Tag>,
  unavailable: <Tag tone="bad">Unavailable</Tag>,
};

export function Servers({ servers }: { servers: List<ToolServer> }) {
  const { admin } = useAccount();
  const advice = admin
    ? "Add one by pasting the JSON from its README."
    : "Ask your admin to add one, or to grant you one.";
  return (
    <Section
      title="Tool servers"
      hint="They give Freehold tools beyond its own, such as mail or a calendar."
      actions={
        admin && (
          <Link to="/admin/tools" class="button">
            Add a tool server
          </Link>
        )
      }
    >
      <Rows
        list={servers}
        empty={`You have no tool servers yet. ${advice}`}
        loading="Asking each server for its tools…"
      >
        {(server) => <Server key={server.name} server={server} onChange={servers.reload} />}
      </Rows>
    </Section>
  );
}

function Server({ server, onChange }: { server: ToolServer; onChange: () => Promise<void> }) {
  const { name, state, signed_in: signedIn } = server;
  const path = `/tool-servers/${encodeURIComponent(name)}/sign-in` as const;
  const { run, busy, error } = useAction((action: () => Promise<unknown>) => action());
  const signIn = async () => {
    const url = webAddress((await post(path)).url);
    if (!url) throw new Error("The address that it gave for signing in is not a web page.");
    location.assign(url);
  };
  const button = (label: string, look: string, action: () => Promise<unknown>) => (
    <button
      type="button"
      class={look}
      aria-label={`${label}: ${name}`}
      aria-disabled={busy}
      onClick={() => busy || run(action)}
    >
      {label}
    </button>
  );
  return (
    <Row
      title={name}
      tags={STATES[state]}
      facts={[
        server.description,
        server.location === "local" ? "runs locally" : "runs in the cloud",
        `holds ${server.data_class} data`,
        signedIn && "signed in",
      ]}
      below={
        <>
          {/* In the other states, the problem is worded for the model. */}
          <Problem text={error || (state === "unavailable" ? server.problem : null)} />
          {state === "needs_secret" && <p class="hint">Store it under “Your secrets”, below.</p>}
          {server.tools.length > 0 && <ToolList server={server} />}
        </>
      }
    >
      {!signedIn && state === "needs_sign_in" && button("Sign in", "primary", signIn)}
      {signedIn && button("Sign in again", "quiet", signIn)}
      {signedIn && button("Sign out", "quiet", () => remove(path).then(onChange))}
    </Row>
  );
}
