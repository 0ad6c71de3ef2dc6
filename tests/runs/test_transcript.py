"""How events that the model did not write become messages."""

from freehold.chats.transcript import messages_of
from freehold.labels import Labels
from freehold.ledger import events as e

ASKED = e.ModelRequested(model="m", options={}, digest="")


def messages(*bodies, files=()):
    started = e.RunStarted(
        owner="o", origin="app", model="m", labels=Labels(), text="Hi", files=files
    )
    events = [e.Event("run", seq, 0, body) for seq, body in enumerate((started, *bodies), 1)]
    return messages_of(None, events)[1:]


def planned(number):
    call = e.ProposedCall(id=f"planned_read_{number}", name="read_file", arguments="{}")
    finished = e.CallFinished(call=call.id, status="ok", text=str(number))
    return e.RunImported(), e.ModelReplied(text="", calls=[call]), finished


def test_planned_calls_and_a_withdrawn_reply_keep_their_places():
    said = messages(
        *planned(1),
        *(ASKED, e.ModelReplied(text="I read it.")),
        e.ReplyCorrected(reason="false claim", note="You did not."),
        *planned(2),
        *planned(3),
        *(ASKED, e.ModelReplied(text="It says 3.")),
        e.RunEnded(state="done", answer="It says 3."),
    )
    assert [m.text or m.calls[0].result for m in said] == [
        "1",
        "I read it.",
        "2",
        "3",
        "It says 3.",
    ]
    assert len({message.seq for message in said}) == 5
    assert all(call.planned for message in said for call in message.calls)
    assert [message.text for message in said if message.withdrawn] == ["I read it."]
    assert [message.changes for message in said] == [None] * 4 + [[]]


def test_a_picture_that_the_model_cannot_see_is_pointed_out():
    photo = e.Attachment(id="1", name="door.JPG", size=1, path="door.JPG")
    blind = ASKED.model_copy(update={"dialect": e.Dialect(images=False)})
    reply = e.ModelReplied(text="A door.")
    assert messages(blind, reply, files=[photo])[-1].picture_unseen
    assert not messages(ASKED, reply, files=[photo])[-1].picture_unseen
    assert not messages(blind, reply)[-1].picture_unseen


def test_a_run_from_before_files_were_compared_does_not_claim_that_nothing_changed():
    call = e.ProposedCall(id="1", name="shell", arguments="{}")
    judged = {"tool": "shell", "arguments": {}, "outcome": "allow", "rules": [], "policy": ""}
    said = messages(
        *(ASKED, e.ModelReplied(text="", calls=[call])),
        e.CallJudged(call="1", effect="workspace", digest="", **judged),
        e.CallStarted(call="1", effect="workspace", digest="", labels=Labels()),
        e.CallFinished(call="1", status="ok", text=""),
        e.RunEnded(state="done", answer=""),
    )
    assert said[-1].changes is None
