/** The terminal has a page of its own, because xterm.js needs inline styles and the app allows none. */

import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { LEAVE } from "./leave";
import "./terminal.css";

const query = new URLSearchParams(location.search);
const chat = query.get("chat") ?? "";
const address = `${location.origin.replace("http", "ws")}/api/chats/${encodeURIComponent(chat)}/terminal`;
const screen = document.getElementById("terminal") as HTMLElement;
const fit = new FitAddon();
const terminal = new Terminal({
  fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 14,
  minimumContrastRatio: 4.5,
  // Only on request, because it drops text that comes without a key press, as from a phone.
  screenReaderMode: query.get("reader") === "true",
  scrollback: 5000,
  theme: { background: "#131614", foreground: "#e9ebe7", cursor: "#8fd0ae" },
});

let socket: WebSocket;
let early: Uint8Array<ArrayBuffer>[] = [];

function connect() {
  early = [];
  socket = new WebSocket(address);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    sendSize();
    early.splice(0).forEach(send);
  };
  socket.onmessage = ({ data }) =>
    terminal.write(typeof data === "string" ? data : new Uint8Array(data));
  socket.onclose = ({ wasClean }) => {
    const cause = wasClean ? "The shell has ended." : "Freehold cannot be reached.";
    terminal.write(`\x1b[0m\r\n${cause} Press Enter for a new shell.\r\n`);
  };
}

function send(bytes: Uint8Array<ArrayBuffer>) {
  if (socket.readyState === WebSocket.OPEN) socket.send(bytes);
  else early.push(bytes);
}

function sendSize() {
  if (socket.readyState !== WebSocket.OPEN) return;
  socket.send(JSON.stringify({ rows: terminal.rows, columns: terminal.cols }));
}

terminal.loadAddon(fit);
terminal.open(screen);
fit.fit();
connect();

terminal.onData((text) => {
  if (socket.readyState === WebSocket.CLOSED && text === "\r") connect();
  else send(new TextEncoder().encode(text));
});
terminal.onBinary((text) => send(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
terminal.onResize(sendSize);
// Tab and Escape belong to the shell, so this is the keyboard's way out.
terminal.attachCustomKeyEventHandler((event) => {
  if (event.key !== "Tab" || !event.shiftKey) return true;
  event.preventDefault();
  if (event.type === "keydown") parent.postMessage(LEAVE, location.origin);
  return false;
});
new ResizeObserver(() => fit.fit()).observe(screen);
terminal.focus();
