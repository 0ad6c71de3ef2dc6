import threading

from tests.support.model import Reply, call


def text_of(events):
    return "".join(data["text"] for name, data, _ in events if name == "token")


def test_a_late_viewer_starts_with_the_text_so_far_and_no_token_is_stored(freehold, model, user):
    hold, words = threading.Event(), "one two three four"
    run_id = user.say(model.script(Reply(words, hold=hold)))
    early, seen = user.events(run_id), ""
    while seen != words:
        seen += text_of([next(early)])
    late = user.events(run_id)
    assert next(data["text"] for name, data, _ in late if name == "token") == words
    assert not freehold.sql("SELECT 1 FROM events WHERE body LIKE '%three four%'")
    hold.set()
    assert text_of(early) == text_of(late) == ""


def test_the_stream_resumes_after_the_last_event_id(model, user):
    script = model.script(
        Reply("Looking.", [call("shell", command="true")]), Reply("Found it.", pace=0.05)
    )
    run_id = user.say(script)
    live = list(user.events(run_id))
    ids = [int(event_id) for name, _, event_id in live if name == "ledger"]
    assert ids == list(range(1, len(ids) + 1))
    assert live[-1][1]["type"] == "run.ended"

    resumed = list(user.events(run_id, **{"Last-Event-ID": "4"}))
    assert [int(event_id) for _, _, event_id in resumed if event_id] == ids[4:]
    assert text_of(live) == text_of(resumed) == "Looking.\n\nFound it."
