"""Have the model write a chat's title."""

from freehold.chats import titles
from freehold.context.prompt import following
from freehold.ledger.events import RunEnded
from freehold.worker.active_run import ActiveRun

_MAX_TOKENS = 24
_QUESTION = "[Title this chat in two to six words of the user's language. Reply with that alone.]"


async def write_title(run: ActiveRun) -> None:
    """Ask for a title at the end of the chat, which extends its cached prefix and evicts none."""
    history, reply = run.claim.prompt.history, None
    if model := await run.router.choose_model():
        async with run.router.failover(model), run.router.slot(model) as endpoint:
            await run.claim.load_quotes()
            question = following(history, {"role": "user", "content": _QUESTION})
            reply = await run.caller.ask_aside(
                endpoint, "title", len(history), question, _MAX_TOKENS, think=False
            )
    if reply is None:
        return
    title = reply.text.strip().removeprefix("Title:").strip(" \"'*#.")
    is_whole = not (reply.truncated or reply.calls)
    is_usable = is_whole and title.isprintable() and 0 < len(title) <= titles.MAX_LENGTH
    await run.record(RunEnded(state="done", answer=title if is_usable else None))
    if is_usable:
        await run.services.database.write(titles.apply, run.started.chat, title)
