import { useResource } from "../ui/useResource";
import { Import } from "./account/Import";
import { Keys } from "./account/Keys";
import { Password } from "./account/Password";
import { Profile } from "./account/Profile";
import { Usage } from "./account/Usage";
import { Loaded } from "./parts/Loaded";
import { Sheet } from "./parts/Sheet";
import type { Me } from "./types";

function standing({ name, admin, groups }: Me) {
  const within = groups.length ? ` Groups: ${groups.join(", ")}.` : "";
  return `Signed in as ${name}${admin ? ", with admin rights" : ""}.${within}`;
}

export default function AccountPage() {
  const me = useResource<Me>("/me");
  return (
    <Sheet title="Your account" hint={me.data && standing(me.data)}>
      <Loaded from={me}>
        {(account) => (
          <>
            <Profile account={account} />
            <Password name={account.name} />
            <Keys admin={account.admin} />
            <Usage />
            <Import />
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
