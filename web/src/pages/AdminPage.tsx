import { Link } from "../router";
import { useResource } from "../ui/useResource";
import { Groups } from "./admin/Groups";
import { Models } from "./admin/Models";
import { People } from "./admin/People";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import type { Me } from "./types";

export default function AdminPage({ section }: { section?: string }) {
  const me = useResource<Me>("/me");
  return (
    <Sheet
      title="Admin"
      hint="Who can use this Freehold, and for what. Their chats stay their own."
    >
      <Loaded from={me}>
        {({ id, admin }) =>
          admin ? (
            <>
              <nav class="sheet-tabs" aria-label="Admin sections">
                <Link to={section === "people" ? "/admin/people" : "/admin"}>People</Link>
                <Link to="/admin/groups">Groups</Link>
                <Link to="/admin/models">Models</Link>
              </nav>
              <Chosen section={section || "people"} myId={id} />
            </>
          ) : (
            <p class="sheet-empty">This page is for admins.</p>
          )
        }
      </Loaded>
    </Sheet>
  );
}

function Chosen({ section, myId }: { section: string; myId: string }) {
  if (section === "people") return <People myId={myId} />;
  if (section === "groups") return <Groups />;
  if (section === "models") return <Models />;
  return <p class="sheet-empty">There is no such section.</p>;
}
