import { useEffect, useRef, useState } from "preact/hooks";
import type { Gesture } from "../../types";

const WIDTH = 1280;
const HEIGHT = 800;
const PAUSE_MS = 250;
const DRAG_PIXELS = 8;
const KEYS = /^(Enter|Tab|Escape|Backspace|Delete|Home|End|Page(Up|Down)|Arrow.+)$/;

/** The next picture is asked for only once the last has come. */
function usePicture(tab: number) {
  const [picture, setPicture] = useState<string>();
  useEffect(() => {
    let wanted = true;
    (async () => {
      while (wanted) {
        const reply = document.hidden
          ? null
          : await fetch(`/api/browser/screen?tab=${tab}`).catch(() => null);
        const image = reply?.ok ? await reply.blob().catch(() => null) : null;
        if (image && wanted) setPicture(URL.createObjectURL(image));
        await new Promise((done) => setTimeout(done, image ? PAUSE_MS : 4 * PAUSE_MS));
      }
    })();
    return () => {
      wanted = false;
    };
  }, [tab]);
  useEffect(() => () => picture && URL.revokeObjectURL(picture), [picture]);
  return picture;
}

function pointOf(event: MouseEvent) {
  const box = (event.currentTarget as Element).getBoundingClientRect();
  const within = (share: number) => Math.min(1, Math.max(0, share));
  return {
    x: within((event.clientX - box.left) / box.width) * WIDTH,
    y: within((event.clientY - box.top) / box.height) * HEIGHT,
  };
}

export function Screen(props: { tab: number; held: boolean; send: (gesture: Gesture) => void }) {
  const { held, send } = props;
  const picture = usePicture(props.tab);
  const keyboard = useRef<HTMLInputElement>(null);
  const pressed = useRef<{ x: number; y: number } | null>(null);

  const release = (event: PointerEvent) => {
    const [from, to] = [pressed.current, pointOf(event)];
    pressed.current = null;
    if (!from) return;
    const [right, down] = [to.x - from.x, to.y - from.y];
    if (Math.hypot(right, down) < DRAG_PIXELS) {
      send({ kind: "click", ...from });
      keyboard.current?.focus({ preventScroll: true });
    } else if (event.pointerType === "touch" && Math.abs(down) > Math.abs(right))
      send({ kind: "scroll", ...from, down: -down });
    else send({ kind: "drag", ...from, to_x: to.x, to_y: to.y });
  };
  const press = (event: KeyboardEvent) => {
    const all = event.key === "a" && (event.ctrlKey || event.metaKey);
    const leaves = event.key === "Tab" && event.shiftKey;
    if (event.isComposing || leaves || !(all || KEYS.test(event.key))) return;
    event.preventDefault();
    send({ kind: "key", key: all ? "Control+a" : `${event.shiftKey ? "Shift+" : ""}${event.key}` });
  };
  const type = (event: Event) => {
    const field = event.currentTarget as HTMLInputElement;
    if ((event as InputEvent).isComposing || !field.value) return;
    send({ kind: "text", text: field.value });
    field.value = "";
  };

  return (
    <>
      <img
        class="browser-screen"
        data-held={held}
        src={picture}
        alt="The page"
        width={WIDTH}
        height={HEIGHT}
        draggable={false}
        onMouseDown={(event) => held && event.preventDefault()}
        onPointerDown={(event) => {
          if (!held || event.button) return;
          pressed.current = pointOf(event);
          event.currentTarget.setPointerCapture(event.pointerId);
        }}
        onPointerUp={release}
        onWheel={(event) => {
          if (!held) return;
          event.preventDefault();
          send({ kind: "scroll", ...pointOf(event), right: event.deltaX, down: event.deltaY });
        }}
      />
      {held && (
        // A phone's keyboard neither learns nor corrects what goes into a password field.
        <input
          ref={keyboard}
          type="password"
          autocomplete="off"
          aria-label="Type into the page"
          placeholder="What you type or paste here goes to the page. Shift+Tab leaves."
          onKeyDown={press}
          onInput={type}
          onCompositionEnd={type}
        />
      )}
    </>
  );
}
