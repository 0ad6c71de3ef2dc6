import { CHATS_CHANGED } from "../../chat/finding/lists";
import { useEvent } from "../../ui/useEvent";
import { usePoll } from "../../ui/usePoll";

/** Keeps a resource current. `chatsChanged` has it read again at once, along with the badges. */
export function useLive<R extends { reload: () => unknown }>(resource: R): R {
  usePoll(resource.reload);
  useEvent(CHATS_CHANGED, resource.reload);
  return resource;
}
