import { useEffect, useState } from "preact/hooks";
import { type ApiError, failure } from "../api";
import { visible } from "../chat/Arguments";
import { Call, questionOf, Untrusted } from "../chat/decisions/Evidence";
import mark from "../mark.svg";
import type { TapDetails } from "../types";
import { Pending } from "../ui/Pending";
import { Problem } from "../ui/Problem";
import { useEvent } from "../ui/useEvent";
import { useTitle } from "../ui/useTitle";
import "./tap.css";

const VERDICTS: Record<string, [button: string, done: string]> = {
  approve: ["Approve", "Approved"],
  deny: ["Deny", "Denied"],
  happened: ["It happened", "Recorded as having happened"],
  retry: ["Run it again", "It will run again"],
  skip: ["Skip it", "Skipped"],
  useful: ["Mark as useful", "Marked as useful"],
  acted: ["Mark as acted on", "Marked as acted on"],
  noise: ["Mark as noise", "Marked as noise"],
};

const REFUSALS: Record<number, [title: string, words?: string]> = {
  401: [
    "This link has expired, or is not valid",
    "It has changed nothing. Sign in to see what still waits for you.",
  ],
  403: ["This needs you to sign in"],
  404: ["This is gone", "What the link was about has been deleted."],
  409: [
    "This is already settled",
    "The link has been used, or the matter was settled in another way. Nothing more was done.",
  ],
};

async function send<T>(path: string, token: string): Promise<T> {
  const response = await fetch(path, { method: "POST", body: token, credentials: "omit" }).catch(
    () => {
      throw failure(0);
    },
  );
  const reply = await response.json().catch(() => null);
  if (response.ok) return reply;
  throw failure(response.status, reply);
}

/** The page behind a notification's link. Previews open links too, so only its button decides. */
export default function TapPage() {
  const [token, setToken] = useState(location.hash.slice(1));
  // A second link can open in the same tab, which loads nothing anew.
  useEvent("hashchange", () => setToken(location.hash.slice(1)));
  return (
    <main class="gate tap">
      <img src={mark} alt="Freehold" width="44" height="44" />
      <Tap key={token} token={token} />
      <a href="/inbox">Open Freehold</a>
    </main>
  );
}

function Tap({ token }: { token: string }) {
  const [shown, setShown] = useState<TapDetails>();
  const [error, setError] = useState<ApiError>();
  const [stage, setStage] = useState<"asking" | "sending" | "done">("asking");
  useEffect(
    () => void send<TapDetails>("/hooks/tap/check", token).then(setShown, setError),
    [token],
  );

  const decide = () => {
    setStage("sending");
    setError(undefined);
    send("/hooks/tap", token).then(
      () => setStage("done"),
      (refusal) => {
        setError(refusal);
        setStage("asking");
      },
    );
  };

  const refusal = error && REFUSALS[error.status];
  if (refusal) return <Ending title={refusal[0]} words={refusal[1] ?? error.message} />;
  if (!shown) return <Pending error={error} />;
  const [button, done] = VERDICTS[shown.verdict] ?? [shown.verdict, "Done"];
  if (stage === "done") return <Ending title={done} words="You can close this page." />;
  return (
    <>
      <TapSubject {...shown} />
      <Problem text={error?.message} />
      <button
        type="button"
        class={shown.verdict === "deny" ? "destructive" : "primary"}
        disabled={stage === "sending"}
        onClick={decide}
      >
        {button}
      </button>
      <p class="hint">
        Nothing happens until you press it. For another answer, go back to the message.
      </p>
    </>
  );
}

function TapSubject({ verdict, decision, title }: TapDetails) {
  const asking = verdict === "deny" ? "Deny this request?" : "Approve this request?";
  const heading = !decision
    ? "Rate this report?"
    : decision.kind === "approval"
      ? asking
      : "Did this happen?";
  useTitle(heading);
  return (
    <>
      <h1>{heading}</h1>
      <p>
        For: <bdi>{visible(title)}</bdi>
      </p>
      {decision && (
        <section class="decision" aria-label="The call">
          <h2>
            {visible(
              decision.call && decision.kind === "approval" ? questionOf(decision) : decision.tool,
            )}
          </h2>
          <p>{visible(decision.reason)}</p>
          <Call decision={decision} />
          {decision.kind === "approval" ? (
            <Untrusted labels={decision.labels} />
          ) : (
            <p>It may or may not have taken effect. If it did, running it again does it twice.</p>
          )}
        </section>
      )}
    </>
  );
}

function Ending({ title, words }: { title: string; words: string }) {
  useTitle(title);
  return (
    <div role="alert">
      <h1>{title}</h1>
      <p>{words}</p>
    </div>
  );
}
