"""The examples that a small model continues when it sorts a message."""

from dataclasses import dataclass

from freehold.worker.guidance.kinds import Kind


@dataclass(frozen=True)
class Example:
    message: str
    kinds: list[Kind]
    #: Each request of a roundabout message, restated in plain English.
    wants: str = ""
    #: The message before this one.
    earlier: str = ""
    #: Where the list is in a primer, this example is shown again. These cover the common kinds.
    recap: bool = False


WITHOUT_FILES = [
    Example("Thanks, that helped", [Kind.REPLY]),
    Example(
        "ugh it's so bright in here, do something about the lamp by the sofa",
        [Kind.ACTION],
        "Dim the sofa lamp",
        recap=True,
    ),
    Example("What is our policy number?", [Kind.PERSONAL], recap=True),
    Example(
        "My train leaves at seven and I sleep like a log. Can you wake me at six?",
        [Kind.REMINDER],
        "Wake me at six",
        recap=True,
    ),
    Example("Save that I swim, and ping me at 5", [Kind.REMEMBER, Kind.REMINDER], recap=True),
    Example("How do I reset a router, and is it safe?", [Kind.REPLY]),
    Example("Please note that my bike is the green one", [Kind.REMEMBER]),
    Example("Is the door locked?", [Kind.STATUS], recap=True),
    Example("Write a weekly menu into menu.txt", [Kind.CREATE], recap=True),
    Example("Who won last night's match?", [Kind.WEB]),
    Example(
        "Start the fan and tell me in an hour to stop it",
        [Kind.ACTION, Kind.REMINDER],
        "Start the fan; Remind me in an hour",
    ),
    Example(
        "long day, I'm tired and the kids are bored, got a limerick for us",
        [Kind.REPLY],
        "Write a limerick",
    ),
    Example("Bestell mir Blumen", [Kind.ACTION], "Order flowers"),
    Example("How many days has a leap year?", [Kind.REPLY], recap=True),
    Example("And the garage too", [Kind.ACTION], earlier="Open the gate", recap=True),
    Example(
        "thinking of quitting the gym tbh, no idea when that contract even ends",
        [Kind.PERSONAL],
        "Look up when my gym contract ends",
        recap=True,
    ),
    Example("Email the landlord that I will pay on Friday", [Kind.ACTION], recap=True),
    Example("Give me an SQL query for duplicates", [Kind.REPLY]),
    Example(
        "The rake turned up behind the shed, so no need for that on my errands now",
        [Kind.ACTION],
        "Remove the rake from the errands list",
        recap=True,
    ),
    Example("Avísame el lunes de pagar el alquiler", [Kind.REMINDER], "Remind me on Monday"),
    Example("What is 48 times 365?", [Kind.CALCULATION]),
    Example("What's left on the chores list?", [Kind.STATUS], recap=True),
    Example(
        "aargh the kids got gum in the carpet again, what on earth do I do",
        [Kind.REPLY],
        "Give advice on removing gum",
    ),
    Example("Wie heißt nochmal unser Vermieter?", [Kind.PERSONAL], "Look up our landlord's name"),
    Example(
        "got a free hour for once, so hit me with whatever is on my errands",
        [Kind.STATUS],
        "Check the errands list",
    ),
    Example(
        "we vote at the school now, worth knowing. oh and the blinds need shutting",
        [Kind.REMEMBER, Kind.ACTION],
        "Remember where we vote; Shut the blinds",
    ),
    Example(
        "seen Jaws now, so that can go. Still need Alien on there mind you",
        [Kind.ACTION, Kind.ACTION],
        "Remove Jaws from the film list; Add Alien to the film list",
        earlier="What's on the film list?",
    ),
    Example("Open https://example.com/a and tell me the price", [Kind.WEB], recap=True),
    Example("Remind me, which paint did we use?", [Kind.PERSONAL], recap=True),
    Example(
        "I've searched high and low, what did I tell you about the ladder",
        [Kind.PERSONAL],
        "Look up where the ladder is",
    ),
    Example("Start a countdown of 6 minutes for the tea", [Kind.REMINDER]),
    Example("Quelle est la capitale du Pérou ?", [Kind.REPLY], "Name the capital of Peru"),
    Example("Why is that?", [Kind.REPLY], earlier="Stop the music"),
    Example(
        "new tyres are on! they're 205/55, file that away somewhere for next time",
        [Kind.REMEMBER],
        "Remember the tyre size",
        recap=True,
    ),
    Example("Every Friday at noon, tell me to order the fish", [Kind.REMINDER], recap=True),
    Example(
        "The guests keep asking, so I'd like a list of house rules that I can download",
        [Kind.CREATE],
        "Make a file of house rules",
    ),
    Example(
        "we're halfway to the coast and I have a bad feeling about the oven",
        [Kind.STATUS],
        "Check if the oven is on",
        recap=True,
    ),
    Example(
        "how long does rice keep? also we're out of foil so pop that on the list",
        [Kind.REPLY, Kind.ACTION],
        "Explain how long rice keeps; Add foil to the list",
        recap=True,
    ),
    Example(
        "Speichere bitte, dass ich Schuhgröße 40 habe", [Kind.REMEMBER], "Remember my shoe size"
    ),
    Example("Il fait trop chaud ici, tu peux baisser le store ?", [Kind.ACTION], "Lower the blind"),
    Example("I always lose my keys. Any tips?", [Kind.REPLY], recap=True),
]
WITH_FILES = [
    Example(
        "(lease.pdf) Who pays for repairs, and when must I report them?",
        [Kind.QUESTION],
        recap=True,
    ),
    Example("(sales.csv) What is the average price?", [Kind.CALCULATION], recap=True),
    Example(
        "(guests.md) just heard that Tom can't make it but Mum can, sort that out pls",
        [Kind.EDIT],
        "Change the guests",
        recap=True,
    ),
    Example("(diary.txt) Here are my notes. What did we decide to change?", [Kind.QUESTION]),
    Example("(runs.xlsx) Draw a chart of this", [Kind.CREATE], recap=True),
    Example(
        "(main.js) we wrote this last week and it prints the wrong total. Why? Help!",
        [Kind.EDIT],
        "Fix the bug",
        recap=True,
    ),
    Example(
        "(ticket.pdf) I can't miss this one, so poke me an hour before it leaves",
        [Kind.REMINDER],
        "Remind me before it leaves",
    ),
    Example(
        "(quote.pdf) the roofer finally sent this, can't face reading it. how bad is it",
        [Kind.QUESTION],
        "Read the price",
        recap=True,
    ),
    Example("(server.log) How often did it restart?", [Kind.CALCULATION]),
    Example("(brief.txt) Fasse das kurz zusammen", [Kind.QUESTION], "Summarise the file"),
    Example("(stock.csv) Copy the sold-out rows into their own file", [Kind.CREATE]),
    Example(
        "(scores.csv) big argument here about who did best over the season, settle it",
        [Kind.CALCULATION],
        "Calculate the highest total",
        recap=True,
    ),
    Example("(tool.sh) What does this do?", [Kind.QUESTION]),
    Example("(menu.txt) Ajoute une soupe", [Kind.EDIT], "Add a soup to the file"),
    Example("(offer.pdf) Forward this to my boss", [Kind.ACTION]),
    Example(
        "(hours.csv) And in June?",
        [Kind.CALCULATION],
        earlier="How many hours did I work in May?",
        recap=True,
    ),
    Example(
        "(map.txt) Where is it? And remember that I go by bus",
        [Kind.QUESTION, Kind.REMEMBER],
        "Read the place; Remember how I travel",
        recap=True,
    ),
    Example(
        "(plan.md) Thanks, what time is it at now?",
        [Kind.QUESTION],
        earlier="Move the picnic to noon",
    ),
    Example(
        "(fees.csv) Total these, and nudge me at 6 to pay",
        [Kind.CALCULATION, Kind.REMINDER],
        "Calculate the total; Remind me at 6",
    ),
    Example(
        "(cv.txt) Also put my phone number at the top", [Kind.EDIT], earlier="Correct the spelling"
    ),
    Example("(story.docx) Translate it into French for me", [Kind.QUESTION]),
    Example(
        "(stew.txt) How long does it cook? Start the oven too",
        [Kind.QUESTION, Kind.ACTION],
        "Read the cooking time; Start the oven",
    ),
    Example(
        "(bill.pdf) What's due? Remind me on Friday", [Kind.QUESTION, Kind.REMINDER], recap=True
    ),
    Example("(app.ini) Set the port to 90", [Kind.EDIT], recap=True),
    Example("(report.txt) Give me the gist", [Kind.QUESTION], recap=True),
]
