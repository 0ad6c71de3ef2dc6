import { remove } from "../../api";
import { visible } from "../../chat/Arguments";
import { CHATS_CHANGED, chatsChanged, useLists } from "../../chat/finding/lists";
import { MemoryVerdict } from "../../chat/learning/MemoryVerdict";
import { Link } from "../../router";
import type { Memory } from "../../types";
import { useAccount } from "../../ui/account";
import { Confirm, DialogButton } from "../../ui/DialogButton";
import { useEvent } from "../../ui/useEvent";
import { ClassTag } from "../parts/DataClass";
import { day } from "../parts/format";
import { RaiseButton } from "../parts/Raise";
import { Row, Rows } from "../parts/Rows";
import { useList } from "../parts/useList";
import { MemoryForm } from "./MemoryForm";
import { RelationLines } from "./RelationLines";

export function useScope({ scope, project_id, mine }: Memory) {
  const project = useLists().projects.data?.items.find(({ id }) => id === project_id);
  if (scope === "project") return `The project ${project?.name ?? ""}`;
  if (scope === "shared") return mine ? "Shared with everyone" : "Shared by someone else";
  return "Personal";
}

function Forgetting({ id }: { id: string }) {
  const versions = useList(`/memories/${id}/versions`).data ?? [];
  return (
    <>
      {versions.length > 0 && (
        <>
          <p>So are its other versions and duplicates:</p>
          <ul>
            {versions.map((version) => (
              <li key={version.id}>“{version.text}”</li>
            ))}
          </ul>
        </>
      )}
      <p class="hint">
        Where a chat has repeated its names, numbers or telling words, they are hidden from the
        model from now on. The model may still see the same thing said in quite other words, or
        written in a file. You can still read those chats and files until you delete them.
      </p>
    </>
  );
}

export function MemoryButtons(props: {
  memory: Memory;
  class?: string;
  onCorrected: (memory: Memory) => unknown;
  onForgotten: () => unknown;
}) {
  const { memory } = props;
  const { admin } = useAccount();
  const button = { subject: memory.text.slice(0, 80), class: props.class };
  return (
    <>
      {memory.mine && memory.status === "verified" && (
        <DialogButton label="Correct" title="Correct this memory" {...button}>
          {(close) => <MemoryForm old={memory} onSaved={props.onCorrected} close={close} />}
        </DialogButton>
      )}
      {memory.mine && (
        <RaiseButton
          path={`/memories/${memory.id}`}
          of={memory.data_class}
          onRaised={chatsChanged}
          {...button}
        />
      )}
      {(memory.mine || admin) && (
        <Confirm
          label="Forget"
          title="Forget this memory?"
          onConfirm={() => remove(`/memories/${memory.id}`).then(props.onForgotten)}
          details={<Forgetting id={memory.id} />}
          {...button}
        >
          “{memory.text}” is erased for good.
        </Confirm>
      )}
    </>
  );
}

function MemoryRow({ memory }: { memory: Memory }) {
  const { id, text, status, expires_at, expired } = memory;
  const proposed = status === "proposed";
  return (
    <Row
      title={
        <Link to={`/memory/${id}`} class="sheet-link memory-text">
          {proposed ? visible(text) : <span class="sheet-excerpt">{text}</span>}
        </Link>
      }
      tags={<ClassTag of={memory.data_class} />}
      facts={[
        useScope(memory),
        day(memory.occurred_at),
        expires_at && `${expired ? "expired" : "expires"} ${day(expires_at)}`,
      ]}
      below={proposed ? <MemoryVerdict memory={memory} /> : <RelationLines of={memory} />}
    >
      {!proposed && (
        <MemoryButtons memory={memory} onCorrected={chatsChanged} onForgotten={chatsChanged} />
      )}
    </Row>
  );
}

type ListPath = `/memories?${string}` | `/memories/graph?${string}`;

export function MemoryRows({ path, empty }: { path: ListPath; empty: string }) {
  const list = useList(path);
  useEvent(CHATS_CHANGED, list.reload);
  return (
    <Rows list={list} empty={empty}>
      {(memory) => <MemoryRow key={memory.id} memory={memory} />}
    </Rows>
  );
}
