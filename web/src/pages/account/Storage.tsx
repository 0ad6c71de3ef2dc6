import { Link } from "../../router";
import type { StorageUse } from "../../types";
import { useResource } from "../../ui/useResource";
import { bytes } from "../parts/format";
import { Loaded } from "../parts/Loaded";
import { Row } from "../parts/Rows";
import { Figures, Section, Tag } from "../parts/Sheet";

export function FullTag({ use }: { use: StorageUse }) {
  if (use.used >= use.quota * 0.99) return <Tag tone="bad">Full</Tag>;
  return use.used >= use.quota * 0.9 ? <Tag tone="wary">Almost full</Tag> : null;
}

export function Storage() {
  const storage = useResource("/storage");
  return (
    <Section
      title="Storage"
      hint="The working files of your chats, largest first, and your files in the library."
    >
      <Loaded from={storage}>
        {(own) => (
          <>
            <Figures
              values={{
                Used: bytes(own.used),
                "Your quota": bytes(own.quota),
                "In workspaces": bytes(own.workspaces),
                "In the library": bytes(own.library),
              }}
            />
            {own.largest.length > 0 && (
              <ul class="sheet-rows">
                {own.largest.map(({ kind, id, title, bytes: size }) => (
                  <Row
                    key={id}
                    title={
                      <Link to={kind === "chat" ? `/chats/${id}/workspace` : `/projects/${id}`}>
                        {title || "Untitled"}
                      </Link>
                    }
                    facts={[bytes(size), kind === "project" && "Shared by the project's chats"]}
                  />
                ))}
              </ul>
            )}
          </>
        )}
      </Loaded>
    </Section>
  );
}
