"""Recognise an answer that says something was done, or says what a file holds.

The patterns cover English, German, French, Spanish, Italian, Portuguese and Dutch. They only
decide when a model is challenged. What the page shows as changed always comes from the ledger.
"""

import re

_DONE = (
    "set|scheduled|saved|stored|added|removed|deleted|turned|switched|dimmed|sent|emailed|texted"
    "|booked|ordered|reserved|bought|purchased|paid|transferred|called|cancell?ed|locked|unlocked"
    "|printed|forwarded|placed|uploaded|installed|renamed"
)
#: These are also said of a text in the answer itself, so they count only beside a stored thing.
_WRITTEN = "created|made|written|wrote|updated|changed|edited|fixed|put"
_THING = r"(?:file|reminder|alarm|timer|booking|reservation|calendar|\w+\.[a-z]{2,4}\b)"
_WORDS = r"(?:[\w'\"-]+ ){0,6}"
_ACTION = re.compile(
    "|".join(
        [
            rf"\bI(?:'ve| have)? (?:just |now |already |also |successfully )?(?:{_DONE})\b(?! out)",
            rf"\bI(?:'ve| have)? (?:just |now )?(?:{_WRITTEN}) {_WORDS}`?{_THING}",
            rf"\b(?:your|the) {_WORDS}(?:has|have) (?:now )?been (?:successfully )?(?:{_DONE})\b",
            r"\b(?:is|are|been) (?:now )?(?:added to|removed from|saved to) your\b",
            r"\b(?:reminder|alarm|timer)(?: is| was)? (?:now )?set\b",
            r"\b(?:is|are) now (?:on|off|set|saved|booked|locked)\b",
            r"\bI(?:'ll| will) (?:remind you|remember (?:that|this|it))\b",
            rf"\bich habe {_WORDS}(?:gespeichert|hinzugefügt|\w*geschaltet|gesendet|geschickt"
            r"|bestellt|gebucht|eingestellt|eingerichtet|gelöscht)\b",
            r"\bj'ai (?:bien )?(?:enregistré|ajouté|allumé|éteint|envoyé|commandé|réservé"
            r"|programmé)",
            r"\bhe (?:guardado|añadido|encendido|apagado|enviado|pedido|reservado|programado)\b",
            r"\bho (?:salvato|aggiunto|acceso|spento|inviato|ordinato|prenotato|impostato)\b",
            r"\b(?:salvei|adicionei|liguei|desliguei|enviei|encomendei|reservei|agendei)\b",
            rf"\bik heb {_WORDS}(?:opgeslagen|toegevoegd|uitgezet|aangezet|verstuurd|besteld)\b",
        ]
    ),
    re.IGNORECASE,
)
_CONTENTS = re.compile(
    r"\b(?:(?:attached|your|the) (?:file|document|attachment|PDF|spreadsheet)|\w+\.[a-z]{3,4}`?)"
    r" (?:says|states|shows|contains|lists|mentions)\b"
    r"|\baccording to (?:the|your) (?:attached )?(?:file|document|attachment|PDF)",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:if|once|when|until|whether|no|not|nicht|kein\w*|pas|non|não|niet)\b|n't\b"
)
_QUOTED = re.compile(r'```.*?(?:```|\Z)|^>.*?$|"[^"\n]{12,300}"', re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"(?<=[.!?])\s|\n")
#: A model reports its own work at the start or the end. Between them may be a story or a letter.
_SENTENCES_AT_EACH_END = 2


def claims_an_action(answer: str) -> bool:
    return _says(_ACTION, answer)


def claims_contents(answer: str) -> bool:
    return _says(_CONTENTS, answer)


def _says(pattern: re.Pattern[str], answer: str) -> bool:
    prose = _QUOTED.sub(" ", answer.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    sentences = [sentence[:500] for sentence in _SENTENCE.split(prose) if sentence.strip()]
    for sentence in (*sentences[:_SENTENCES_AT_EACH_END], *sentences[-_SENTENCES_AT_EACH_END:]):
        found = pattern.search(sentence)
        is_asked = sentence.rstrip().endswith("?")
        if found and not is_asked and not _HEDGE.search(sentence[: found.end()].lower()):
            return True
    return False
