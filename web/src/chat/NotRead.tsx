import type { Message } from "../types";
import { visible } from "./Arguments";

/** What the answer is not based on, though the person may think so. */
export function NotRead({ message }: { message: Message }) {
  const { not_read: sentences = [], picture_unseen } = message;
  if (!sentences.length && !picture_unseen) return null;
  return (
    <div class="unseen" role="note">
      {sentences.map((sentence) => (
        <p key={sentence}>{visible(sentence)}</p>
      ))}
      {picture_unseen && (
        <p>
          This model cannot see pictures. It can only be given the text in them. Choose a model that
          can see, or describe the picture in words.
        </p>
      )}
    </div>
  );
}
