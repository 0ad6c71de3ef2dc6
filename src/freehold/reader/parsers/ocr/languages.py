"""Which languages OCR reads by itself, and which need Tesseract with a language pack."""

import shutil
import subprocess
from collections.abc import Iterable

#: An omission has one of these phrases if another language pack may make more of its file readable.
WHERE_TO_ADD, PARTLY_READ = "under Admin, Languages", "only some of its text was read"

#: RapidOCR's own model has every letter of these languages.
_BUILT_IN = (
    "af az bs ca cs cy da de en es et eu fi fil fo fr fy ga gd gl hr hu id is it ja la lb lt lv "
    "mi ms mt nb nl nn no oc pl pt rm ro sk sl sq sv sw tl tr uz zh zu"
)
BUILT_IN = frozenset(_BUILT_IN.split())
#: Each of these languages has a script, or letters, of its own.
_OWN_SCRIPT = (
    "el:ell ko:kor vi:vie th:tha ka:kat hy:hye ta:tam te:tel kn:kan ml:mal gu:guj "
    "pa:pan or:ori si:sin km:khm lo:lao my:mya bo:bod dv:div yo:yor"
)
#: Tesseract's pack for each other language, by script, with the most widely read first.
PACKS_BY_SCRIPT = [
    dict(pair.split(":") for pair in script.split())
    for script in (
        "ru:rus uk:ukr bg:bul sr:srp be:bel mk:mkd kk:kaz ky:kir mn:mon tg:tgk tt:tat",
        "ar:ara fa:fas ur:urd ps:pus sd:snd ug:uig",
        "hi:hin mr:mar ne:nep sa:san",
        "he:heb yi:yid",
        "bn:ben as:asm",
        "am:amh ti:tir",
        *_OWN_SCRIPT.split(),
    )
]
PACKS = {language: pack for script in PACKS_BY_SCRIPT for language, pack in script.items()}


def language_of(tag: str) -> str:
    """Return "pt" for "pt-BR"."""
    return tag.replace("_", "-").partition("-")[0].lower()


def packs_for(tags: Iterable[str]) -> list[str]:
    return sorted({PACKS[language] for language in map(language_of, tags) if language in PACKS})


def installed_packs(path: str | None = None) -> set[str]:
    """Return the language packs of the Tesseract on this search path."""
    if not (program := shutil.which("tesseract", path=path)):
        return set()
    listing = subprocess.run([program, "--list-langs"], capture_output=True, text=True, env={})
    return set(listing.stdout.splitlines()[1:])
