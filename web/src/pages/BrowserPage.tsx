import { useEffect, useRef, useState } from "preact/hooks";
import { post, put, remove } from "../api";
import { settle } from "../chat/decisions/settle";
import { useLists } from "../chat/finding/lists";
import { navigate, useQuery } from "../router";
import type { Gesture, Tab } from "../types";
import { Confirm } from "../ui/DialogButton";
import { IconButton } from "../ui/Icon";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { usePoll } from "../ui/usePoll";
import { useResource } from "../ui/useResource";
import "./browser/browser.css";
import { Screen } from "./browser/Screen";
import { useGestures } from "./browser/useGestures";
import { Sheet } from "./parts/Sheet";

function Window(props: { tab: Tab; held: boolean; send: (gesture: Gesture) => void }) {
  const { tab, held, send } = props;
  const command = (kind: "back" | "reload" | "close") => ({
    disabled: !held,
    onClick: () => send({ kind }),
  });
  return (
    <div class="browser-window">
      <div class="browser-row">
        <IconButton icon="previous" label="Back" {...command("back")} />
        <IconButton icon="regenerate" label="Reload" {...command("reload")} />
        <code class="clipped" title={tab.url}>
          {tab.url}
        </code>
        <IconButton icon="close" label="Close the tab" {...command("close")} />
      </div>
      {tab.note && <p role="status">{tab.note}</p>}
      <Screen key={tab.id} tab={tab.id} held={held} send={send} />
    </div>
  );
}

export default function BrowserPage() {
  const { data, error, reload } = useResource("/browser");
  usePoll(reload, { everyMs: 1000 });
  const gestures = useGestures();
  const [chosen, choose] = useState<number>();
  const job = useQuery("job");
  const asking = useLists().decisions.data?.items.find(
    (decision) => decision.tool === "browser" && decision.link === `/browser?job=${job}`,
  );
  const { held = false, tabs = [] } = data ?? {};
  const tab =
    tabs.find(({ id }) => id === chosen) ?? tabs.find((one) => one.job === job) ?? tabs[0];

  const holding = useRef(false);
  holding.current = held;
  useEffect(() => () => holding.current && remove("/browser/hold").catch(() => {}), []);

  const change = useAction((work: () => Promise<unknown>) => work().finally(reload));
  const handBack = async () => {
    await gestures.finished();
    await remove("/browser/hold");
    if (!asking) return;
    await settle(asking, { answer: {} });
    if (asking.chat_id) navigate(`/chats/${asking.chat_id}`);
  };
  const open = (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    change.run(async () => {
      const address = Object.fromEntries(new FormData(form));
      choose((await post("/browser/tabs", address)).id);
      form.reset();
    });
  };

  return (
    <Sheet
      title="Browser"
      hint={
        held
          ? "You have the browser, and agents are held off. No model sees what you type."
          : "Agents browse here with your sign-ins. Take over for a password or a CAPTCHA."
      }
      actions={
        <>
          <Confirm
            label="Sign out of everything"
            title="Sign out of every site?"
            onConfirm={() => remove("/browser").then(reload)}
          >
            Every tab is closed, and all cookies and site data are erased.
          </Confirm>
          {(held || tab) && (
            <button
              type="button"
              class="primary"
              aria-disabled={change.busy}
              onClick={() => change.run(held ? handBack : () => put("/browser/hold", undefined))}
            >
              {held ? "Hand back" : "Take over"}
            </button>
          )}
        </>
      }
    >
      {asking && <p>{asking.question}</p>}
      <Problem text={data?.problem || change.error || gestures.error || error?.message || ""} />
      <form class="browser-row" onSubmit={open}>
        <input
          name="url"
          aria-label="Address"
          placeholder="A site to sign in to, such as example.com"
          inputMode="url"
          autocapitalize="none"
          required
        />
        <button type="submit" disabled={change.busy}>
          Open
        </button>
      </form>
      {data && !tab && <p class="hint">No tab is open. Your sign-ins are kept all the same.</p>}
      <div class="browser-tabs">
        {[...tabs]
          .sort((one, other) => one.id - other.id)
          .map(({ id, title, url }) => (
            <button key={id} type="button" aria-pressed={id === tab?.id} onClick={() => choose(id)}>
              <span class="clipped">{title || url}</span>
            </button>
          ))}
      </div>
      {tab && <Window tab={tab} held={held} send={(gesture) => gestures.send(tab.id, gesture)} />}
    </Sheet>
  );
}
