import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon } from "./Icon";

const MARGIN = 8;
const STEPS: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

/** A button that opens a list of buttons and links, each with the role `menuitem`. */
export function Menu({ label, children }: { label: string; children: ComponentChildren }) {
  const [open, setOpen] = useState(false);
  const button = useRef<HTMLButtonElement>(null);
  const menu = useRef<HTMLDivElement>(null);
  const items = () => [...(menu.current?.children ?? [])] as HTMLElement[];

  useLayoutEffect(() => {
    if (!open || !menu.current || !button.current) return;
    menu.current.showPopover();
    const { right, bottom } = button.current.getBoundingClientRect();
    const { offsetWidth, offsetHeight, style } = menu.current;
    style.left = `${Math.max(MARGIN, right - offsetWidth)}px`;
    style.top = `${Math.max(MARGIN, Math.min(bottom, innerHeight - offsetHeight - MARGIN))}px`;
    items()[0]?.focus();
  }, [open]);

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Tab" || event.key === "Escape") {
      button.current?.focus();
      return setOpen(false);
    }
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    const all = items();
    all.at((all.indexOf(event.target as HTMLElement) + step) % all.length)?.focus();
  };

  return (
    <>
      <button
        ref={button}
        type="button"
        class="icon-button"
        aria-label={label}
        aria-haspopup="menu"
        aria-expanded={open}
        onClick={() => setOpen(!open)}
      >
        <Icon name="more" />
      </button>
      {open && (
        <div
          ref={menu}
          class="menu"
          role="menu"
          aria-label={label}
          popover="auto"
          // Before the item acts, so that a dialog which it opens hands the focus back here.
          onClickCapture={() => button.current?.focus()}
          onClick={() => setOpen(false)}
          onKeyDown={onKeyDown}
          onToggle={(event) => event.newState === "closed" && setOpen(false)}
        >
          {children}
        </div>
      )}
    </>
  );
}
