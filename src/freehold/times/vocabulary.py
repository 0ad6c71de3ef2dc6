"""Translate the words of a time, one by one, into the English that `reading` understands.

The names of months, weekdays and units come from dateparser's tables. Its parser is not used,
because it drops words that it cannot place, and takes the 9 of "tomorrow at 9" for a month or a
day. A word that is not known here stays as it is, so that the reader refuses the phrase.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

#: The weekdays are in cron's order.
WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
#: These languages are tried in this order, after English and the person's own.
LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "pl", "ru", "uk", "zh", "ja")

_NEAR_DAYS = {"0 day ago": "today", "in 1 day": "tomorrow", "in 2 day": "overmorrow"}
#: The scripts from this character on put no spaces between words.
_UNSPACED = "\u2e80"

#: The words for numbers, from one upwards. A slash separates the forms of one number.
_NUMBERS = {
    "en": "one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty",
    "de": "eins/ein/eine/einer/einem zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
    "fr": "un/une deux trois quatre cinq six sept huit neuf dix onze douze",
    "es": "un/una dos tres cuatro cinco seis siete ocho nueve diez once doce",
    "it": "un/una/un' due tre quattro cinque sei sette otto nove dieci undici dodici",
    "pt": "um/uma dois/duas três quatro cinco seis sete oito nove dez onze doze",
    "nl": "een twee drie vier vijf zes zeven acht negen tien elf twaalf",
}

#: The words that dateparser's tables lack. Each entry is `meaning: phrase, phrase`.
_GLOSSARY = {
    "en": """at: @, around, about, by, sharp, local time, remind me; of: the; in: after;
        later: from now, time;
        every: each; oclock: o'clock, o clock; am: a.m., a.m; pm: p.m., p.m; and: &;
        noon: midday, lunchtime; today evening: tonight; overmorrow: day after tomorrow;
        next: coming; 45 minute: three quarters of an hour; 1 hour later: an hour's time;
        tomorrow: tmrw, tomorow; morning: in the morning; afternoon: in the afternoon;
        evening: in the evening; night: in the night; every morning: mornings;
        every evening: evenings; every night: nights, nightly;
        every day: daily, everyday, once a day; every week: weekly, once a week;
        every month: monthly, once a month; every year: yearly, annually, once a year;
        every hour: hourly; every weekday: weekdays, workdays, working days;
        weekday: workday, working day, business day, week day; every weekend: weekends;
        every weekday at: monday to friday, monday through friday, mon-fri, monday-friday;
        30 minute: half an hour, a half hour, half hour, half-hour; andhalf: and a half;
        15 minute: a quarter of an hour, quarter of an hour, a quarter hour; 30 past: half past;
        15 past: quarter past, a quarter past; 15 to: quarter to, a quarter to;
        2: a couple of; 14 day: a fortnight; 25: twenty-five, twenty five; 30: thirty; 40: forty;
        45: forty-five, forty five; 50: fifty; 60: sixty; 90: ninety; 1 th: first; 3 th: third;
        th: st, nd, rd, th; minute: m; hour: h, hr; day: d; second: s;
        tuesday: tues; thursday: thur, thurs; 1 minute: a minute; 1 hour: an hour;
        1 day: a day; 1 week: a week; 1 month: a month; 1 year: a year""",
    "de": """at: um, gegen, am, an; of: den, dem, der, des, im; oclock: uhr; and: und; in: in;
        every: jeden, jede, jedes, jedem, alle, immer; this: diesen, diesem;
        next: nächsten, nächste, nächster, kommenden; halfto: halb; 15 past: viertel nach;
        15 to: viertel vor; morning: früh, morgens, vormittag, vormittags, am morgen;
        today morning: heute morgen; every morning: jeden morgen; noon: mittag, mittags;
        afternoon: nachmittag, nachmittags; evening: abend, abends; night: nacht, nachts;
        midnight: mitternacht; every day: täglich; every week: wöchentlich; month: monats;
        every month: monatlich; every year: jährlich; every hour: stündlich; weekday: werktag,
        wochentag; every weekday: werktags, wochentags, werktagen; weekend: wochenende;
        30 minute: einer halben stunde, halbe stunde; 15 minute: einer viertelstunde; 1 th: ersten;
        1.5: anderthalb, eineinhalb; 15: fünfzehn; 20: zwanzig; 30: dreißig""",
    "fr": """at: à, vers; of: le, la, de, du; th: er; and: et; in: dans, d'ici; this: ce, cet;
        every: chaque, tous les, toutes les; next: prochain, prochaine; hour: h; 1 th: premier;
        morning: matin, matins; noon: midi; afternoon: après-midi, l'après-midi;
        evening: soir, soirs; midnight: minuit; every weekday: en semaine; weekend: week-end;
        30 minute: une demi-heure; 15 minute: un quart d'heure; andhalf: et demie, et demi;
        15: quinze; 20: vingt; 30: trente""",
    "es": """at: a las, a la, a, al; of: el, la, de, del; and: y; in: en, dentro de;
        every: cada, todos los, todas las, los; next: próximo, próxima, que viene; this: este, esta;
        morning: por la mañana, de la mañana, en la mañana; today morning: esta mañana;
        every morning: cada mañana, todas las mañanas; noon: mediodía; midnight: medianoche;
        afternoon: tarde, por la tarde; night: noche, noches, por la noche;
        overmorrow: pasado mañana; every day: diariamente, a diario; every weekday: entre semana;
        30 minute: media hora; 15 minute: un cuarto de hora; andhalf: y media; 15: quince;
        20: veinte; 30: treinta""",
    "it": """at: alle, alle ore, all', a; of: il, la, di, del; and: e; in: tra, fra; hour: ora;
        every: ogni, tutti i, tutte le; next: prossimo, prossima; morning: mattina, mattino;
        noon: mezzogiorno; afternoon: pomeriggio; evening: sera; today evening: stasera;
        tomorrow morning: domattina; midnight: mezzanotte; overmorrow: dopodomani;
        30 minute: mezz'ora; andhalf: e mezza, e mezzo; 15: quindici; 20: venti; 30: trenta""",
    "pt": """at: às, ao; of: o, no, na, de, da, do; and: e; in: em, daqui a, dentro de; hour: h;
        every: todo, toda, todos os, todas as, cada, a cada; next: próximo, próxima;
        this: esta, este; morning: manhã; noon: meio-dia; afternoon: tarde; night: noite;
        midnight: meia-noite; overmorrow: depois de amanhã; every day: diariamente;
        30 minute: meia hora; andhalf: e meia; 15: quinze; 20: vinte; 30: trinta""",
    "nl": """at: om, op; of: de, van; and: en; in: over; every: elke, iedere, elk, ieder;
        next: volgende, aanstaande; halfto: half; morning: 's ochtends, ochtend;
        afternoon: 's middags; evening: 's avonds, avond; today evening: vanavond;
        tomorrow morning: morgenochtend; tomorrow evening: morgenavond; every day: dagelijks;
        weekday: werkdag; 30 minute: een half uur; 15 minute: een kwartier; 20: twintig""",
    "sv": "at: kl, klockan, på; every: varje; in: om",
    "da": "at: kl, klokken, på; every: hver; in: om",
    "nb": "at: kl, klokken, klokka, på; every: hver; in: om",
    "pl": "at: o, w, we; every: każdy, każdą, co; every day: codziennie; in: za",
    "ru": """every: каждый, каждую, каждое, каждые; every day: ежедневно; morning: утром, утра;
        evening: вечером, вечера; 30 minute: полчаса""",
    "zh": """oclock: 点, 點; later: 后, 後; every day: 每天; morning: 早上, 上午; afternoon: 下午;
        evening: 晚上; overmorrow: 后天; andhalf: 半""",
    "ja": """oclock: 時; later: 後; every day: 毎日; at: に, の; morning: 午前;
        afternoon: 午後; andhalf: 半""",
}
#: In these languages, a weekday's name with an s after it means every such day.
_PLURAL_REPEATS = ("en", "de", "fr", "es", "pt")


def to_english(words: str, language: str) -> str:
    """Return lower-case words with one space between them. Unknown words are kept."""
    meanings, pattern = _dictionary(language)
    text = pattern.sub(lambda found: f" {meanings[found[0]]} ", _folded(words))
    return " ".join(text.split())


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKD", text.casefold().replace("\u2019", "'"))
    return " ".join("".join(c for c in text if not unicodedata.combining(c)).split())


@cache
def _dictionary(language: str) -> tuple[dict[str, str], re.Pattern[str]]:
    meanings = _from_dateparser(language)
    if language in _PLURAL_REPEATS:
        days = {word: day for word, day in meanings.items() if day in WEEKDAYS and len(word) > 4}
        meanings = {f"{word}s": f"every {day}" for word, day in days.items()} | meanings
    for number, forms in enumerate(_NUMBERS.get(language, "").split(), 1):
        meanings |= dict.fromkeys(_folded(forms).split("/"), str(number))
    for entry in filter(None, _GLOSSARY.get(language, "").split(";")):
        meaning, phrases = entry.split(":")
        meanings |= dict.fromkeys(map(_folded, phrases.split(",")), meaning.strip())
    longest_first = sorted(meanings, key=len, reverse=True)
    return meanings, re.compile("|".join(map(_whole_word_pattern, longest_first)) or "(?!)")


def _whole_word_pattern(phrase: str) -> str:
    """Return a pattern that does not match inside a longer word. A digit may touch it."""
    if phrase[0] >= _UNSPACED:
        return re.escape(phrase)
    return rf"(?<![^\W\d]){re.escape(phrase)}" + ("" if phrase[-1] == "'" else r"(?![^\W\d])")


def _from_dateparser(language: str) -> dict[str, str]:
    # Imported late, because most processes never read a time.
    from dateparser.languages.loader import default_loader

    try:
        table = default_loader.get_locale(language).info
    except ValueError:
        return {}
    listed = {name: table.get(name, []) for name in (*WEEKDAYS, *MONTHS, *UNITS, "am", "pm")}
    listed |= {day: table["relative-type"].get(name, []) for name, day in _NEAR_DAYS.items()}
    if language not in _NUMBERS:  # The glossary has the small words of the others.
        listed["in"] = table.get("in", [])
        listed["at"] = [word for word in table.get("skip", []) if word.isalpha()]
    found = defaultdict[str, set[str]](set)
    for meaning, phrases in listed.items():
        for phrase in map(_folded, phrases):
            # Two letters, such as "we" or "do", are too often another word.
            if len(phrase) > 2 or meaning in ("at", "in", "am", "pm") or phrase >= _UNSPACED:
                found[phrase].add(meaning)
    return {phrase: meanings.pop() for phrase, meanings in found.items() if len(meanings) == 1}
