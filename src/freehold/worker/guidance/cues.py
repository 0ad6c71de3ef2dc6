"""Read what a message's own words say about it, with no model. Most cues are English only."""

import re
from collections.abc import Sequence

from freehold.worker.guidance.kinds import CHANGING, Kind

_ENGLISH = re.compile(
    r"\b(?:the|this|what|your?|and|my|it|is|of|for|that|how|please|remind|remember|with|every"
    r"|tomorrow|to|too|at|we|our|can|be|I|off|up|from|which|when|where|who)\b",
    re.IGNORECASE,
)
_FOREIGN = re.compile(
    r"\b(?:der|die|das|und|ich|mich|mir|bitte|le|la|les|de|et|el|los|que|il|di|per|het|een|en|ik"
    r"|och|og|jag|jeg|mi|nie|na|\w*?[^\W\x00-\x7f]\w*)\b",
    re.IGNORECASE,
)
_WONDERS = re.compile(
    r"\b(?:what|why|how|which|where|who|whether|explain|tell me(?! to)|show me|summar\w+)\b"
    r"|(?:^|[.!?] )(?:when|is|are|do|does|did)\b",
    re.IGNORECASE,
)
_GOES_ON = re.compile(
    r"^(?:and|also|same|(?:what|how) about|und|et|y)\b|\b(?:too|as well)\W*$", re.I
)
_WANTS_A_FACT = re.compile(
    r"\s*(?:please )?(?:(?:give|tell|show) me|find|look up|(?:I need|I want|get me)"
    r"(?!.*\b(?:\w\w+[^e]ed\b|sent\b|paid\b|(?:on|off)\W*$))) (?!(?:you|to|this|that|it|an?)\b)",
    re.IGNORECASE,
)
_ALL = re.compile(
    r"\b(?:all|every\w*|both|lights|alle\w*|beide|tou[st]\w*|tod[oa]s?|tutt\w)\b", re.I
)
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")
_BETWEEN_PARTS = re.compile(
    r"[.!?,;](?:\s|$)|[\n&\u3001\u3002\uff0c]|\b(?:and|then|plus|und|et|y|e|en|og|och)\b"
)
_QUESTION = re.compile(
    r"(?:(?:and|so|but|ok|okay|thanks),? )?(?:what|when(?![^?]*,)|where|who|whose|which"
    r"|why(?! not| don)|how(?! about)|is|are|was|were|did|does|has|do (?:i|we))\b",
    re.IGNORECASE,
)
_STATEMENT = re.compile(r"(?:this|these|here|it|i|we|my|our|the|a|an|hi|hello|thanks)\b", re.I)
_REQUEST = re.compile(
    r"\b(?:please|(?:can|could|would|will) you|also|if so|if not|want|need you|like|possible"
    r"|any (?:way|chance)|(?:remind|wake|ping|tell) me to)\b|(?:,|\band|\bthen) "
    r"(?:set|add|put|turn|switch|remind|remember|save|make|fix|change|write|note)\b",
    re.IGNORECASE,
)
_ORDER = re.compile(
    r"(?:^|[.,!] |\b(?:(?:can|could|would|will) you|please|and) )(?:put|add|turn|switch|set|remove"
    r"|take|cross|dim|send|text|call|book|order|buy|lock|delete|remind me (?:to|in|at))\b",
    re.IGNORECASE,
)
_FILE = re.compile(
    r"\w\.[a-z]{2,4}\b|\b(?:files?|download\w*|save|export|documents?|(?:spread)?sheet|csv|json|pdf"
    r"|excel|word|markdown|chart|plot|graph|slides?|deck|presentation|print\w*|copy|version)\b",
    re.IGNORECASE,
)
_NEXT_REQUEST = (
    r"(?:also |then |please )?(?=(?:can|could|set|add|put|turn|switch|dim|remind|remember|note|keep"
    r"|save|make|fix|change|write|take|remove|tell|let|check|ping|wake|give|show|what|when|where"
    r"|who|how|which|is|are)\b)"
)
#: Where one request ends and the next begins, with the surest signs first.
_JOINTS = [
    re.compile(rf"(?:,? (?:and|then|plus)|[.?!] (?:and|also|then)),? {_NEXT_REQUEST}", re.I),
    re.compile(rf", {_NEXT_REQUEST}", re.IGNORECASE),
    _SENTENCE,
]
_SUMS = re.compile(
    r"\d|\b(?:how (?:many|often)|count|total|sum|average|mean|add\w* up|al+ ?together|times)\b",
    re.IGNORECASE,
)
_ALERTS = re.compile(r"remind|alarm|alert|timer|wake|\bping|nudge|notif|forget|tell me", re.I)
_WRITING = re.compile(r"\b(?:translat\w+|write|draft|re(?:word|phrase|write)|proofread)\b", re.I)
_WARY = re.compile(
    r"\b(?:phishing|scam|spam|suspicious|legit\w*|safe to|(?:don.?t|not) (?:open|click|visit))\b",
    re.IGNORECASE,
)
_PLAIN_WORDS = 9
_DATA = (".csv", ".tsv", ".xlsx", ".xls", ".json", ".log")
_PROGRAMS = (".py", ".js", ".ts", ".sh", ".rb", ".go", ".rs", ".java", ".c", ".cpp", ".php")


def may_need_calculating(message: str, earlier: str, files: Sequence[str]) -> bool:
    """Return whether there is anything to calculate with: a file of data, or numbers."""
    names, said = [path.lower() for path in files], f"{message[:2000]} {earlier[:2000]}"
    if any(name.endswith(_DATA) for name in names):
        return True
    if not names:
        return bool(re.search(r"\d", said))
    return bool(_SUMS.search(said)) and not all(name.endswith(_PROGRAMS) for name in names)


def may_want_a_reminder(message: str, earlier: str) -> bool:
    """Return False for a plain question that names no reminder, such as "When must I pay?"."""
    return not _only_asks(message[:2000]) or bool(_ALERTS.search(f"{message[:2000]} {earlier}"))


def contradicts(request: str, kind: Kind, message: str) -> bool:
    """Return whether a request, as restated from a message, does not sound like its kind."""
    is_an_order = gives_an_order(request) or request.startswith(("Remember", "Remind"))
    if is_an_order and kind not in CHANGING:
        return kind != Kind.CALCULATION and not has_question(request)
    return kind == Kind.CREATE and not mentions_a_file(f"{request} {message[:2000]}")


def mentions_a_file(text: str) -> bool:
    return bool(_FILE.search(text))


def is_english(message: str) -> bool:
    return len(_ENGLISH.findall(message[:1000])) > len(_FOREIGN.findall(message[:1000]))


def is_roundabout(message: str) -> bool:
    """Return whether a message is foreign, or is long and has more than questions in it."""
    message = message[:2000]
    if _FOREIGN.search(message) and not is_english(message):
        return True
    return len(message.split()) > _PLAIN_WORDS and not _only_asks(message)


def gives_an_order(message: str) -> bool:
    return bool(_ORDER.search(message[:2000]))


def has_question(message: str) -> bool:
    """Return whether the message asks a question. A polite "could you" is none."""
    return bool(_WONDERS.search(message[:20_000]))


def only_goes_on(message: str) -> bool:
    """Return whether it is a few words that add to the message before, as "and the shed" does."""
    words = message[:200].split()
    return len(words) <= 5 and not has_question(message) and bool(_GOES_ON.search(" ".join(words)))


def switches_something(message: str) -> bool:
    return bool(re.search(r"\b(?:turn|switch|set|enable|disable)\b", message[:2000], re.IGNORECASE))


def asks_for_a_fact(message: str) -> bool:
    """Return whether a message that is worded as an order only asks to be told something."""
    return bool(_WANTS_A_FACT.match(message[:2000]))


def means_several(message: str) -> bool:
    return bool(_ALL.search(message[:2000]))


def parts_in(message: str) -> int:
    """Return the most things that a message could ask for, going by its clauses."""
    return max(1, sum(bool(part.strip()) for part in _BETWEEN_PARTS.split(message[:2000])))


def part_for(kind: str, kinds: Sequence[str], message: str) -> str:
    """Return the clause that asks for this kind, if the message has one for each, in order."""
    if len(kinds) > 1 and kind in kinds and len(message) < 2000:
        for joint in _JOINTS:
            if len(parts := joint.split(message.strip())) == len(kinds):
                return parts[kinds.index(kind)]
    return message


def asks_for_writing(message: str) -> bool:
    """Return whether a text is asked for. Its "I" is then the person's, and claims nothing."""
    return bool(_WRITING.search(message[:2000]))


def distrusts_its_links(message: str) -> bool:
    return bool(_WARY.search(message[:20_000]))


def _only_asks(message: str) -> bool:
    """Return whether it is questions, with at most some statements before them."""
    *first, last = _SENTENCE.split(message.strip())
    is_told = all(_QUESTION.match(sentence) or _STATEMENT.match(sentence) for sentence in first)
    return bool(is_told and _QUESTION.match(last) and not _REQUEST.search(message))
