import { Marked, type Token, type TokenizerExtension } from "marked";

const DISPLAY = /^(?:\$\$((?:(?!\$\$)[\s\S])+)\$\$|\\\[((?:(?!\\\])[\s\S])+)\\\])/;
const BRACKETED = /^\\\(([\s\S]+?)\\\)/;
// "$5 and $10", "$5-$10" and "$3 or 4$" are prices. Maths hugs both signs, does not open with an
// amount and a word, and has no word straight after it.
const DOLLARS = /^\$(?![\s$]|[\d.,]+ +[a-z]{2})((?:\\.|[^\\$\n`])+?)(?<!\s)\$(?!\w)/;

function maths(match: RegExpExecArray | null, display: boolean) {
  return match ? { type: "maths", raw: match[0], text: match[1] ?? match[2], display } : undefined;
}

// A rule for whole blocks keeps a line such as "=" or "- x" from becoming a heading or a list.
const block: TokenizerExtension = {
  name: "maths",
  level: "block",
  start: (source) => {
    const found = /\n *(?:\$\$|\\\[) *\n/.exec(source);
    return found && DISPLAY.test(source.slice(found.index).trimStart())
      ? found.index + 1
      : undefined;
  },
  tokenizer(source) {
    const indent = /^ {0,3}/.exec(source)?.[0] ?? "";
    const token = maths(DISPLAY.exec(source.slice(indent.length)), true);
    if (!token) return;
    const end = /^ *(?:\n|$)/.exec(source.slice(indent.length + token.raw.length));
    return end ? { ...token, raw: indent + token.raw + end[0] } : undefined;
  },
};

const inline: TokenizerExtension = {
  name: "maths",
  level: "inline",
  start: (source) => /\$|\\[([]/.exec(source)?.index,
  tokenizer: (source) =>
    maths(DISPLAY.exec(source), true) ??
    maths(BRACKETED.exec(source) ?? DOLLARS.exec(source), false),
};

const marked = new Marked({
  breaks: true,
  tokenizer: {
    // Without these two rules, what looks like HTML is ordinary text.
    html: () => undefined,
    tag: () => undefined,
    // An "=" on its own line in a formula underlines nothing. `false` means the usual rule.
    lheading: (source) => (/^(?:.+\n)+? *(?:\$\$|\\\[) *\n/.test(source) ? undefined : false),
  },
  extensions: [block, inline],
});

export function parse(text: string): Token[] {
  try {
    return marked.lexer(text);
  } catch {
    // Nesting can be deep enough to exhaust the stack.
    return [{ type: "text", raw: text, text }];
  }
}
