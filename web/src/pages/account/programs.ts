/** What each program must be told, so that it uses Freehold as its model. */

export interface Connection {
  address: string;
  key: string;
  model: string;
  /** The model's window in tokens, if it is known. */
  window: number | null;
}

export interface Program {
  name: string;
  steps: string;
  /** The texts to copy, each with its label. */
  lines: (connection: Connection) => Record<string, string>;
  /** The program works only with tools of its own, which an agent would not use. */
  needsModel?: boolean;
  /** The smallest window in which its own instructions leave room for work. */
  leastWindow?: number;
}

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

function claudeCode({ address, key, model, window }: Connection) {
  const variables = [
    `ANTHROPIC_BASE_URL=${quoted(address)}`,
    `ANTHROPIC_AUTH_TOKEN=${quoted(key)}`,
    `ANTHROPIC_MODEL=${quoted(model)}`,
    ...["OPUS", "SONNET", "HAIKU"].map(
      (size) => `ANTHROPIC_DEFAULT_${size}_MODEL="$ANTHROPIC_MODEL"`,
    ),
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
  ];
  if (window) {
    variables.push(`CLAUDE_CODE_MAX_CONTEXT_TOKENS=${window}`);
    variables.push(`CLAUDE_CODE_MAX_OUTPUT_TOKENS=${Math.min(Math.floor(window / 8), 32000)}`);
  }
  return { Commands: [...variables.map((line) => `export ${line}`), "claude"].join("\n") };
}

function codex({ address, key, model, window }: Connection) {
  const options = [
    "model_provider=freehold",
    "model_providers.freehold.name=Freehold",
    `model_providers.freehold.base_url=${quoted(`${address}/v1`)}`,
    "model_providers.freehold.env_key=FREEHOLD_KEY",
    "web_search=disabled",
    ...(window ? [`model_context_window=${window}`] : []),
  ];
  const command = [`codex -m ${quoted(model)}`, ...options.map((option) => `  -c ${option}`)];
  return { Commands: `export FREEHOLD_KEY=${quoted(key)}\n${command.join(" \\\n")}` };
}

const IN_A_TERMINAL = "Paste these lines into a terminal, in the folder that you want to work in.";

export const PROGRAMS: Program[] = [
  {
    name: "Claude Code",
    steps: IN_A_TERMINAL,
    lines: claudeCode,
    needsModel: true,
    leastWindow: 32768,
  },
  { name: "Codex", steps: IN_A_TERMINAL, lines: codex, needsModel: true, leastWindow: 32768 },
  {
    name: "Home Assistant",
    steps:
      "In Home Assistant, open Settings, then Devices & services, and add the Ollama integration " +
      "with this URL and key. Then add a conversation agent to it, and choose this model.",
    lines: ({ address, key, model }) => ({
      URL: `${address}/ollama`,
      "API key": key,
      Model: model,
    }),
    needsModel: true,
  },
  {
    name: "An OpenAI-compatible program",
    steps: "In the program's settings, choose OpenAI or “OpenAI-compatible”, and enter these.",
    lines: ({ address, key, model }) => ({
      "Base URL": `${address}/v1`,
      "API key": key,
      Model: model,
    }),
  },
];
