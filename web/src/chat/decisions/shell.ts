import type { Decision } from "../../types";

const DEFAULTS = new Map([
  ["hosts", "[]"],
  ["network", "false"],
  ["wait", "60"],
]);

function isDefault(tool: string, name: string, value: unknown) {
  // A reference means nothing to a person. The element that it stands for is shown.
  if (tool === "browser") return name === "ref";
  if (tool === "shell") return DEFAULTS.get(name) === JSON.stringify(value);
  return tool === "schedule" && !value;
}

/** All of them, but for the defaults that Freehold filled in itself. */
export const shownArguments = ({ tool, arguments: given }: Decision) =>
  Object.fromEntries(
    Object.entries(given).filter(([name, value]) => !isDefault(tool, name, value)),
  );

export const reachesAnyHost = (decision: Decision) =>
  decision.tool === "shell" &&
  decision.arguments.network === true &&
  !("hosts" in shownArguments(decision));

/** Without its command, an approval of the shell would cover every command. */
export const usualPins = ({ tool, destinations }: Decision) =>
  tool === "shell" ? ["command", ...destinations] : destinations;
