import { useAccount } from "../ui/account";

export const hasKeyboard = () => matchMedia("(pointer: fine)").matches;

/** A key handler for a text box, which submits its form on the keys that the person prefers. */
export function useSendKey() {
  const { enter_sends } = useAccount().preferences;
  return (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.ctrlKey || event.metaKey || (enter_sends && hasKeyboard() && !event.shiftKey)) {
      event.preventDefault();
      (event.target as HTMLTextAreaElement).form?.requestSubmit();
    }
  };
}
