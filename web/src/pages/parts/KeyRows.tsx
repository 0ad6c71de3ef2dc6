import { remove } from "../../api";
import type { Key } from "../../types";
import { Confirm } from "../../ui/DialogButton";
import { day } from "./format";
import { Row, Rows } from "./Rows";
import { Tag } from "./Sheet";
import type { List } from "./useList";

const hasExpired = (key: Key) => Boolean(key.expires_at && new Date(key.expires_at) < new Date());

export function KeyRows({ list, path }: { list: List<Key>; path: string }) {
  return (
    <Rows list={list} empty="No keys yet.">
      {(key) => (
        <Row
          key={key.id}
          title={key.name || "Unnamed"}
          tags={hasExpired(key) && <Tag tone="bad">Expired</Tag>}
          facts={[
            key.scopes?.join(", ") ?? "Full access",
            `made ${day(key.created_at)}`,
            key.expires_at ? `valid until ${day(key.expires_at)}` : "never expires",
          ]}
        >
          <Confirm
            label="Revoke"
            subject={key.name}
            title={`Revoke ${key.name}?`}
            onConfirm={() => remove(`${path}/${key.id}`).then(list.reload)}
          >
            Programs that use this key lose their access at once.
          </Confirm>
        </Row>
      )}
    </Rows>
  );
}
