import { useEffect, useMemo, useState } from "preact/hooks";
import { SIGNED_OUT } from "./api";
import { forgetStaleDrafts } from "./chat/useDraft";
import { useBrowserLocale } from "./pages/account/locale";
import { usePath } from "./router";
import { Shell } from "./Shell";
import { SignIn, Welcome } from "./SignIn";
import { ACCOUNT_CHANGED, AccountContext } from "./ui/account";
import { lazy } from "./ui/lazy";
import { Pending } from "./ui/Pending";
import { applyTheme } from "./ui/theme";
import { useEvent } from "./ui/useEvent";
import { useResource } from "./ui/useResource";

const TapPage = lazy(() => import("./pages/TapPage"));

export function App() {
  const path = usePath();
  if (path === "/tap") return <TapPage />;
  return path === "/welcome" ? <Welcome /> : <Session />;
}

function Session() {
  const me = useResource("/me");
  const [signedOut, setSignedOut] = useState(false);
  useEvent(SIGNED_OUT, () => setSignedOut(true));
  useEvent(ACCOUNT_CHANGED, me.reload);
  const theme = me.data?.preferences.theme;
  useEffect(() => theme && applyTheme(theme), [theme]);

  const { id, erased_at = null } = me.data ?? {};
  // This comes before any page is drawn, so that none shows a draft that should be gone.
  useMemo(() => id && forgetStaleDrafts(id, erased_at), [id, erased_at]);

  const hasLocale = useBrowserLocale(me.data, me.reload);

  if (signedOut || me.error?.status === 401) return <SignIn />;
  if (!me.data || !hasLocale)
    return (
      <main class="gate">
        <Pending error={me.error} />
      </main>
    );
  return (
    <AccountContext.Provider value={me.data}>
      <Shell />
    </AccountContext.Provider>
  );
}
