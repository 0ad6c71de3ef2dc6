import { useState } from "preact/hooks";
import { put } from "../../../api";
import type { SettingEntry, SortedTool } from "../../../types";
import { DialogButton } from "../../../ui/DialogButton";
import { Form } from "../../../ui/Form";
import { Loaded } from "../../parts/Loaded";
import { useList } from "../../parts/useList";
import { tableOf } from "../../settings/schema";
import { People, type Who } from "./People";
import { Sorting } from "./Sorting";

interface Props {
  entry: SettingEntry;
  onSaved: () => Promise<unknown>;
}

/** The setting holds patterns, in which these signs would stand for other names. */
const literally = (name: string) => name.replace(/[*?[]/g, "[$&]");

/** Sorts the tools of a server that has been added, and changes who gets it. */
export function Resort(props: Props) {
  const { name } = props.entry;
  return (
    <DialogButton label="Tools and people" subject={`of ${name}`} title={name} class="button" wide>
      {(close) => <Asked {...props} close={close} />}
    </DialogButton>
  );
}

function Asked(props: Props & { close: () => void }) {
  const tools = useList(`/admin/tool-servers/${encodeURIComponent(props.entry.name)}/tools`);
  return (
    <Loaded from={tools} loading="Asking the server for its tools…">
      {(found) => <Choosing {...props} tools={found} />}
    </Loaded>
  );
}

function Choosing(props: Props & { close: () => void; tools: SortedTool[] }) {
  const { tools, close } = props;
  // The version that was opened is kept, so that a change made meanwhile shows as a conflict.
  const [{ name, value, version }] = useState(props.entry);
  const [reading, setReading] = useState(
    tools.filter((tool) => tool.read_only).map((tool) => tool.name),
  );
  const [changed, setChanged] = useState<Who>(tableOf(value));
  const save = async () => {
    const entry = { ...changed, read_only: reading.map(literally) };
    await put("/admin/settings/mcp", { name, value: entry, base: version }).finally(props.onSaved);
    close();
  };
  return (
    <Form action="Save" busy="Trying it…" onSubmit={save} onCancel={close}>
      <Sorting tools={tools} reading={reading} onChange={setReading} />
      <People {...changed} onChange={(change) => setChanged({ ...changed, ...change })} />
    </Form>
  );
}
