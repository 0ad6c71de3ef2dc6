from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freehold.errors import Invalid
from freehold.times.reading import read_when

BERLIN = ZoneInfo("Europe/Berlin")
#: A Wednesday afternoon.
NOW = datetime(2027, 2, 10, 14, 5, tzinfo=BERLIN)

ONCE = {
    "02-10 14:25": "in 20 minutes; 20 minutes; in twenty mins; 20 minutes from now; in 20m; "
    "in 20 Minuten; dans 20 minutes; dentro de 20 minutos; tra venti minuti; daqui a 20 minutos; "
    "over 20 minuten; через 20 минут; za 20 minut; om 20 minuter; 20分钟后; 20分後",
    "02-10 14:35": "in half an hour; in einer halben Stunde; dans une demi-heure; en media hora",
    "02-10 15:05": "in an hour; in 1 hr; in an hour's time; 1 hour; "
    "dans une heure; in einer Stunde; tra un'ora",
    "02-10 15:35": "in an hour and a half; in 1.5 hours; in 1 hour and 30 minutes; in 1h30; "
    "in one and a half hours; in anderthalb Stunden; dans une heure et demie",
    "02-10 15:00": "this afternoon; at 3; today at 3pm",
    "02-10 18:30": "at 18:30; 6:30 p.m.; half past six; at 6.30pm; à 18h30; um 18:30 Uhr; "
    "um halb sieben; half six; alle 18:30; a las seis y media de la tarde",
    "02-10 19:00": "7pm; 7 PM.; tonight; this evening; at 7 o'clock; à 19 heures; 19h",
    "02-10 20:00": "tonight at 8; at 8; heute Abend um 8; ce soir à 8h; esta noche a las 8; "
    "Wednesday at 8pm; 2027-02-10T20:00; 2027-02-10 20:00:00; 2027-02-10T14:00:00-05:00",
    "02-11 00:00": "midnight; tonight at midnight; at 12am; tonight at 12",
    "02-11 01:00": "tonight at 1",
    "02-11 08:00": "at 08:00; 8am; morgen um 8 Uhr; morgen früh um acht; demain à 8h; "
    "morgen om 8 uur; завтра в 8; jutro o 8; 明天上午8点; 明日8時",
    "02-11 09:00": "tomorrow at 9; tomorrow morning; tomorrow; 9am tomorrow; tomorrow at 9 (CET); "
    "mañana a las 9; "
    "mañana por la mañana; domani alle 9; amanhã às 9h; Tomorrow, at 9:00 AM",
    "02-11 12:00": "noon; tomorrow at 12; demain à midi; 12 noon",
    "02-11 15:30": "tomorrow at 3:30; tomorrow afternoon at 3:30",
    "02-12 09:00": "day after tomorrow; the day after tomorrow; übermorgen; pasado mañana; "
    "après-demain; in 2 days at 9",
    "02-12 17:00": "Friday 5pm; on Fri at 17:00; this Friday at 5; el viernes a las 17:00; "
    "Friday 12 February at 5pm; am Freitag um 17 Uhr",
    "02-13 14:05": "in 3 days; in drei Tagen",
    "02-15 08:15": "next Monday at 8:15; Monday next week at quarter past 8; lundi prochain à 8h15",
    "02-15 09:00": "the 15th; on the 15th at 9; 2027-02-15; le 15 à 9h",
    "02-17 09:00": "next Wednesday; Wednesday at 9am; next week",
    "03-03 10:00": "on 3 March at 10; March 3rd at 10am; the 3rd of March, 2027 at 10:00; "
    "March 3 10am; am 3. März um 10 Uhr; 3.3.2027 10:00; am 3.3. um 10; le 3 mars à 10h; "
    "el 3 de marzo a las 10",
    "03-10 14:05": "in a month",
}
REPEATS = {
    "38 21 * * *": "daily at 21:38; every day at 9:38pm; täglich um 21:38; tous les jours à 21h38; "
    "todos los días a las 21:38; every night at 9:38; at 21:38 every day",
    "0 9 * * *": "every morning; daily; jeden Morgen; ogni giorno alle 9",
    "30 7 * * 1-5": "every weekday at 7:30; weekdays at 7:30am; Monday to Friday at 7:30; "
    "werktags um 7:30",
    "0 18 * * 1,4": "every Monday and Thursday at 6pm; Mondays and Thursdays at 18:00; "
    "every Mon, Thu at 6pm; tous les lundis et jeudis à 18h",
    "0 10 * * 0": "Sundays at 10; weekly on Sunday at 10am; sonntags um 10; los domingos a las 10",
    "0 7 * * 1": "jeden Montag um 7; chaque lundi à 7h; cada lunes a las 7; elke maandag om 7 uur",
    "0 0 * * 6": "every Friday at midnight",
    "0 9 1 * *": "on the 1st of every month; monthly on the first; le 1er de chaque mois; "
    "am 1. jedes Monats; every first of the month",
    "0 9 L * *": "the last day of every month; every month on the 31st",
    "0 9 * * 1#1": "the first Monday of every month",
    "0 9 4 5 *": "every year on 4 May; every May 4th; jedes Jahr am 4. Mai",
    "5 0,2,4,6,8,10,12,14,16,18,20,22 * * *": "every 2 hours; alle zwei Stunden",
    "5 * * * *": "hourly; every hour",
    "5-59/30 * * * *": "every 30 minutes; every half hour",
}
REFUSED = {
    "not understood": "; soon; when I get home; yesterday; 2 hours ago; tomorrow at 9 or 10; "
    "at 8 and 20; 3/4 at 10; 9am EST; every other Monday; an hour before the meeting; "
    "every day except Sunday; daily at 9 until March; in March; last Monday; 0 9 * * *; every; "
    "every day at 8 and 10; il y a 10 minutes; vor 10 Minuten; an hour before noon; "
    "every day for 5 days; 10 minutes before 5pm; for 5 hours; 9 to 10; 20; every second Monday",
    "has passed": "today at 9am; this morning; 2026-05-04 09:00; 3 March 2020; in 0 minutes",
    "exists": "30 February; at 25:00; at 9:75; 14am; in 99999 years; 2027-13-01T09:00",
    "is a Wednesday": "Friday 3 March",
    "one day": "Monday and Thursday at 6pm",
    "not both": "tomorrow in 2 hours; every 2 hours at 9",
    "every 2 weeks": "every 2 weeks",
    "can repeat every": "every 7 hours; every minute; every 0 hours",
    "no Z": "2027-02-11T09:00:00Z",
    "clocks go forward": "28 March at 2:30am",
    "last day of every month": "the 30th of every month",
}


def rows(table):
    return [(words, meant) for meant, phrases in table.items() for words in phrases.split("; ")]


@pytest.mark.parametrize(("words", "meant"), rows(ONCE))
def test_one_time_is_read_in_the_persons_zone(words, meant):
    when = read_when(words, NOW)
    assert (when.at.isoformat(), when.timezone) == (
        f"2027-{meant.replace(' ', 'T')}:00+01:00",
        "Europe/Berlin",
    )


@pytest.mark.parametrize(("words", "cron"), rows(REPEATS))
def test_a_repeat_becomes_cron(words, cron):
    assert read_when(words, NOW).cron == cron


@pytest.mark.parametrize(("words", "told"), rows(REFUSED))
def test_a_time_that_is_past_or_partly_understood_is_refused(words, told):
    with pytest.raises(Invalid, match=told):
        read_when(words, NOW)


def test_hours_are_real_hours_and_days_are_calendar_days_when_the_clocks_change():
    eve = datetime(2027, 3, 27, 23, 0, tzinfo=BERLIN)
    assert read_when("in 5 hours", eve).at.isoformat() == "2027-03-28T05:00:00+02:00"
    assert read_when("in 1 day", eve).at.isoformat() == "2027-03-28T23:00:00+02:00"
    repeated = datetime(2027, 10, 31, 2, 50, tzinfo=BERLIN)
    assert read_when("in 20 minutes", repeated).at.isoformat() == "2027-10-31T02:10:00+01:00"


def test_the_persons_own_language_is_read_too():
    assert read_when("huomenna 18:30", NOW, "fi-FI").at.isoformat() == "2027-02-11T18:30:00+01:00"
    assert read_when("morgen um 8", NOW, "xx").at.hour == 8


WORDS = sorted({word for words, _ in rows(ONCE | REPEATS | REFUSED) for word in words.split()})


@settings(deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join))
def test_any_words_give_a_time_to_come_or_an_explanation(words):
    try:
        when = read_when(words, NOW)
    except Invalid:
        return
    assert when.times(NOW, 1)
