import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, post, postForEvents } from "../../../api";
import type { Reply } from "../../../routes";
import type { ServerChoices, ServerOffer } from "../../../types";
import { useAccount } from "../../../ui/account";
import { Form } from "../../../ui/Form";
import { Field } from "../../../ui/fields";
import { Section } from "../../parts/Sheet";
import { isReady, OfferCard } from "./OfferCard";

const EXAMPLE = `{
  "mcpServers": {
    "git": { "command": "uvx", "args": ["mcp-server-git", "--repository", "/srv/code"] }
  }
}`;

type Choices = Record<string, ServerChoices>;
type PreviewEvent = Reply<"/admin/tool-servers/preview", "post">;

/** What the page shows for a server, which is exactly what the confirmation sends. */
function settled(offer: ServerOffer, chosen: ServerChoices, me: string): ServerChoices {
  const { folders = [], tools } = offer;
  const suggested = offer.network_reason && !folders.length ? "public" : "none";
  const names = tools?.map(({ name }) => name);
  return {
    accounts: [me],
    ...chosen,
    ...(names && { network: chosen.network ?? suggested }),
    // A server that failed may need to write. The page has said that trying again lets it.
    ...((names || offer.problems[""]) && {
      writable: Object.fromEntries(folders.map(({ path, writable }) => [path, writable])),
    }),
    read_only:
      chosen.read_only?.filter((name) => names?.includes(name)) ??
      tools?.filter((tool) => tool.read_only).map(({ name }) => name) ??
      (isReady(offer) ? [] : undefined),
  };
}

export function Paste({ onAdded }: { onAdded: () => Promise<unknown> }) {
  const me = useAccount().name;
  const [text, setText] = useState("");
  const [offers, setOffers] = useState<ServerOffer[]>([]);
  const [choices, setChoices] = useState<Choices>({});
  const [progress, setProgress] = useState("");
  const [said, setSaid] = useState("");
  // A new preview starts the cards afresh, with what the server now reports.
  const [round, setRound] = useState(0);
  const trying = useRef<AbortController | null>(null);
  useEffect(() => () => trying.current?.abort(), []);

  const restart = (pasted: string) => {
    trying.current?.abort();
    setText(pasted);
    setOffers([]);
    setChoices({});
    setSaid("");
  };
  const show = (found: ServerOffer[]) => {
    const each = found.map((offer) => [offer.id, settled(offer, choices[offer.id] ?? {}, me)]);
    setChoices(Object.fromEntries(each));
    setOffers(found);
    setRound(round + 1);
  };
  const preview = async () => {
    trying.current = new AbortController();
    const { signal } = trying.current;
    setProgress("Reading it.");
    const path = "/admin/tool-servers/preview";
    try {
      for await (const event of postForEvents<PreviewEvent>(path, { text, choices }, signal)) {
        if (event.offers) return show(event.offers);
        if (event.error) throw new Error(event.error);
        setProgress(event.progress ?? "");
      }
      throw new Error("The connection ended before the server was tried. Try again.");
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  };
  const add = async () => {
    setProgress("Starting it as you have chosen.");
    const { items } = await post("/admin/tool-servers", { text, choices }).catch((error) => {
      // The message names the server, so it is shown whole.
      throw error instanceof ApiError ? new Error(error.message) : error;
    });
    restart("");
    setSaid(`Added ${items.map(({ name }) => name).join(", ")}. Try it in any chat.`);
    await onAdded();
  };
  const canAdd = offers.length > 0 && offers.every(isReady);
  const adding = offers.length > 1 ? `Add these ${offers.length} servers` : "Add this server";
  return (
    <Section
      title="Add a tool server"
      hint="A tool server lets Freehold use your files, your calendar or another service."
    >
      <Form
        action={canAdd ? adding : offers.length ? "Try again" : "Continue"}
        busy={progress}
        onSubmit={canAdd ? add : preview}
        onCancel={offers.length ? () => restart(text) : undefined}
      >
        <Field
          label="The JSON from its README"
          name="text"
          hint="Paste it as it is. You see what the server asks for before it is added."
        >
          {(control) => (
            <textarea
              class="server-paste"
              rows={offers.length ? 4 : 8}
              required
              spellcheck={false}
              autocapitalize="none"
              autocomplete="off"
              placeholder={EXAMPLE}
              value={text}
              onInput={(event) => restart(event.currentTarget.value)}
              {...control}
            />
          )}
        </Field>
        {offers.map((offer) => (
          <OfferCard
            key={`${round} ${offer.id}`}
            offer={offer}
            chosen={choices[offer.id] ?? {}}
            onChange={(change) =>
              setChoices((old) => ({ ...old, [offer.id]: { ...old[offer.id], ...change } }))
            }
          />
        ))}
      </Form>
      <p role="status">{said}</p>
    </Section>
  );
}
