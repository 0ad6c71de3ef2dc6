import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { post } from "./api";
import mark from "./mark.svg";
import { rememberPath } from "./returnPath";
import { Problem } from "./ui/Problem";
import { useAction } from "./ui/useAction";
import { useResource } from "./ui/useResource";

type Fields = Record<string, FormDataEntryValue>;

function SignInLayout({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <main class="gate">
      <img src={mark} alt="" width="44" height="44" />
      <h1>{title}</h1>
      {children}
    </main>
  );
}

function CredentialsForm(props: {
  action: string;
  fixedName?: string | null;
  newPassword?: boolean;
  onSubmit: (fields: Fields) => Promise<void>;
}) {
  const { run, busy, error } = useAction(props.onSubmit);
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    run(Object.fromEntries(new FormData(event.target as HTMLFormElement)));
  };
  return (
    <form onSubmit={submit}>
      <label>
        Name
        <input
          name="name"
          autocomplete="username"
          autocapitalize="none"
          required
          defaultValue={props.fixedName ?? ""}
          readOnly={Boolean(props.fixedName)}
        />
      </label>
      <label>
        {props.newPassword ? "Password (8 characters or more)" : "Password"}
        <input
          name="password"
          type="password"
          autocomplete={props.newPassword ? "new-password" : "current-password"}
          required
        />
      </label>
      <Problem text={error} />
      <button type="submit" class="primary" disabled={busy}>
        {props.action}
      </button>
    </form>
  );
}

export function SignIn() {
  const provider = useResource("/sign-in").data?.oidc;
  const [failure] = useState(() => new URLSearchParams(location.search).get("error"));
  useEffect(() => {
    // Left in the address, the message would come back with every reload.
    if (failure) history.replaceState(null, "", location.pathname);
  }, [failure]);

  const signIn = async (fields: Fields) => {
    await post("/sign-in", fields);
    location.reload();
  };
  return (
    <SignInLayout title="Sign in to Freehold">
      <Problem text={failure && `Single sign-on failed: ${failure.slice(0, 300)}`} />
      <CredentialsForm action="Sign in" onSubmit={signIn} />
      {provider && (
        <a class="button" href="/api/oidc/start" onClick={rememberPath}>
          Continue with {provider}
        </a>
      )}
      <p class="hint">
        No account yet? On the first start, open the link that Freehold printed in its terminal.
        After that, ask your admin.
      </p>
    </SignInLayout>
  );
}

/** The page behind a one-time link. */
export function Welcome() {
  const token = location.hash.slice(1) || "none";
  const [link, setLink] = useState<{ name?: string | null; error?: string }>({});
  useEffect(() => {
    post("/links/check", { token }).then(setLink, (error) => setLink({ error: error.message }));
  }, [token]);

  const redeem = async (fields: Fields) => {
    await post("/links/redeem", { ...fields, token });
    location.replace("/");
  };
  return (
    <SignInLayout title="Welcome to Freehold">
      <Problem text={link.error} />
      {link.error && <a href="/">Go to sign-in</a>}
      {link.name !== undefined && (
        <CredentialsForm
          action={link.name ? "Set password" : "Create the admin account"}
          fixedName={link.name}
          newPassword
          onSubmit={redeem}
        />
      )}
    </SignInLayout>
  );
}
