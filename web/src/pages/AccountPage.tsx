import type { Account } from "../types";
import { useAccount } from "../ui/account";
import { Import } from "./account/Import";
import { Keys } from "./account/Keys";
import { OwnData } from "./account/OwnData";
import { Password } from "./account/Password";
import { Profile } from "./account/Profile";
import { Region } from "./account/Region";
import { Storage } from "./account/Storage";
import { Usage } from "./account/Usage";
import { Voice } from "./account/Voice";
import { Sheet } from "./parts/Sheet";

function standing({ name, admin, groups }: Account) {
  const within = groups.length ? ` Groups: ${groups.join(", ")}.` : "";
  return `Signed in as ${name}${admin ? ", with admin rights" : ""}.${within}`;
}

export default function AccountPage() {
  const account = useAccount();
  return (
    <Sheet title="Your account" hint={standing(account)}>
      <Profile account={account} />
      <Region account={account} />
      {account.grants.includes("speech") && <Voice />}
      {!account.sso && <Password name={account.name} />}
      <Keys admin={account.admin} />
      <Usage />
      <Storage />
      <Import />
      <OwnData name={account.name} />
    </Sheet>
  );
}
