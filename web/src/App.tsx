import { useEffect, useState } from "preact/hooks";
import { SIGNED_OUT } from "./api";
import { usePath } from "./router";
import { Shell } from "./Shell";
import { SignIn, Welcome } from "./SignIn";
import type { Account } from "./types";
import { Problem } from "./ui/Problem";
import { useResource } from "./ui/useResource";

export function App() {
  return usePath() === "/welcome" ? <Welcome /> : <Session />;
}

function Session() {
  const me = useResource<Account>("/me");
  const [signedOut, setSignedOut] = useState(false);
  useEffect(() => {
    const leave = () => setSignedOut(true);
    addEventListener(SIGNED_OUT, leave);
    return () => removeEventListener(SIGNED_OUT, leave);
  }, []);

  if (signedOut || me.error?.status === 401) return <SignIn />;
  if (me.data) return <Shell account={me.data} />;
  return (
    <main class="gate">
      <Problem text={me.error?.message} />
    </main>
  );
}
