import { post } from "../../api";
import { chatsChanged, useLists } from "../../chat/finding/lists";
import { navigate, useQuery } from "../../router";
import { useGrant } from "../../ui/account";
import { DialogButton } from "../../ui/DialogButton";
import { Form, type Values } from "../../ui/Form";
import { Prose } from "../../ui/fields";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { ClassChoice } from "../parts/DataClass";
import { Switch } from "../parts/Switch";
import { usePostOnce } from "../parts/usePostOnce";
import { AgentChoice } from "./AgentChoice";
import { ItemRows } from "./ItemRows";

const EMPTY = {
  all: "Nothing yet. Reports arrive here from work that you send, and from schedules, alerts, voice and chat messages.",
  waiting: "Nothing is waiting.",
  failed: "No dead letters. Work that fails stays here until you retry or dismiss it.",
};

const show = (view: string) =>
  navigate(view === "all" ? "/inbox" : `/inbox?state=${view}`, { replace: true });

function SendWork({ close }: { close: () => void }) {
  const postOnce = usePostOnce();
  const send = async (values: Values) => {
    const text = values.text("text").trim();
    if (!text) throw new Error("Say what is to be done.");
    const agent = values.text("agent") || null;
    await postOnce("/inbox", { text, agent, data_class: values.text("data_class") });
    chatsChanged();
    close();
    show("all");
  };
  return (
    <Form action="Send" onSubmit={send} onCancel={close}>
      <Prose
        label="What is to be done"
        name="text"
        hint="The agent works alone, and reports here and to your usual outputs."
        initial=""
        required
      />
      <div class="sheet-pair">
        <AgentChoice />
        <ClassChoice />
      </div>
    </Form>
  );
}

export function Inbox() {
  const asked = useQuery("state");
  const view = asked === "waiting" || asked === "failed" ? asked : "all";
  const summary = useLists().inbox.data;
  const markRead = useAction(() => post("/inbox/read").then(chatsChanged));
  const failed = summary?.failed ? `Failed (${summary.failed})` : "Failed";
  return (
    <>
      <div class="inbox-bar">
        <Switch
          label="Show"
          options={{ all: "All", waiting: "Waiting", failed }}
          value={view}
          onChange={show}
        />
        <div class="actions">
          {Boolean(summary?.unread) && (
            <button type="button" onClick={() => markRead.run()}>
              Mark all read
            </button>
          )}
          {useGrant("inbox") && (
            <DialogButton label="Send work" title="Send work" class="primary">
              {(close) => <SendWork close={close} />}
            </DialogButton>
          )}
        </div>
      </div>
      <Problem text={markRead.error} />
      <ItemRows key={view} query={view === "all" ? "" : `state=${view}`} empty={EMPTY[view]} />
    </>
  );
}
