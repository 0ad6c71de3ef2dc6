import { Link } from "../../router";
import type { Message } from "../../types";
import { Icon } from "../../ui/Icon";

const FORGOTTEN = "[forgotten]";

/** The skills and memories that came with a person's message. */
export function Briefing({ message: { skills = [], recalled = {} } }: { message: Message }) {
  const memories = Object.entries(recalled);
  if (!skills.length && !memories.length) return null;
  return (
    <div class="briefing">
      {skills.map((name) => (
        <p key={name}>
          <Icon name="skills" /> With the skill <Link to={`/skills/${name}`}>{name}</Link>
        </p>
      ))}
      {memories.length > 0 && (
        <details>
          <summary>With {memories.length > 1 ? `${memories.length} memories` : "1 memory"}</summary>
          <ul>
            {memories.map(([id, text]) => (
              <li key={id}>
                {text === FORGOTTEN ? "Since forgotten" : <Link to={`/memory/${id}`}>{text}</Link>}
              </li>
            ))}
          </ul>
        </details>
      )}
    </div>
  );
}
