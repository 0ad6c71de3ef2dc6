import { render } from "preact";
import { App } from "./App";
import { restorePath } from "./returnPath";
import "./styles/base.css";
import "./styles/forms.css";
import "./styles/shell.css";
import "./styles/chat.css";
import "./styles/decisions.css";
import "./styles/learning.css";
import "./styles/markdown.css";
import { restoreTheme } from "./ui/theme";

restoreTheme();
restorePath();
render(<App />, document.getElementById("app") as HTMLElement);
