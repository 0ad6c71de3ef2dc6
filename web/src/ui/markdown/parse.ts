import { Marked, type Token, type TokenizerExtension } from "marked";

const DISPLAY = /^(?:\$\$((?:(?!\$\$)[\s\S])+)\$\$|\\\[((?:(?!\\\])[\s\S])+)\\\])/;
const BRACKETED = /^\\\(([\s\S]+?)\\\)/;
// "$5 and $10" and "$5-$10" are prices: maths hugs both signs, and no word follows the second.
const DOLLARS = /^\$(?![\s$])((?:\\.|[^\\$\n`])+?)(?<!\s)\$(?!\w)/;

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
  // Without these two rules, what looks like HTML is ordinary text.
  tokenizer: { html: () => undefined, tag: () => undefined },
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
