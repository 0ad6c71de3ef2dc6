import { useEffect, useState } from "preact/hooks";
import { IconButton } from "./Icon";

/** The clipboard API is missing on plain HTTP, which home networks use. */
function copyWithoutApi(text: string) {
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    if (!outcome) return;
    const timer = setTimeout(() => setOutcome(""), 2000);
    return () => clearTimeout(timer);
  }, [outcome]);

  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome("Copied");
    } catch {
      setOutcome(copyWithoutApi(text) ? "Copied" : "Could not copy");
    }
  };
  return (
    <IconButton
      icon={outcome === "Copied" ? "check" : "copy"}
      label={outcome || label}
      onClick={copy}
    />
  );
}
