"""Build the opening of a request: the part that holds nobody's own text, and can be shared."""

from dataclasses import replace

from freehold.ledger.events import Json
from freehold.models.apis.prompted import PERSONAL
from freehold.models.endpoint import Endpoint
from freehold.models.local.prefixes.opening import OWN_TEXT, Opening
from freehold.worker.guidance.questions.question import ModelQuestion


def opening_of_chat(endpoint: Endpoint, system: str, tools: list[Json]) -> Opening:
    shared, heading, _ = system.partition(PERSONAL)
    messages = [
        {"role": "system", "content": shared + heading + OWN_TEXT if heading else shared},
        {"role": "user", "content": OWN_TEXT},
    ]
    think = endpoint.wants_thinking(None, after_failure=False)
    return Opening(endpoint.request(messages, tools, {}, "", think=think))


def opening_of_question(endpoint: Endpoint, question: ModelQuestion) -> Opening:
    blank = replace(question, case=OWN_TEXT)
    request = endpoint.request(blank.messages, [], {}, "", think=False)
    return Opening(replace(request, prefill=blank.prefill))
