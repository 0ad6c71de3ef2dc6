# The jobs that may be looked at while tuning. docs/qualification.md explains each field.
zone: America/Toronto

documents:
  Boiler service report: |
    Annual service of the gas boiler, model Thermia 28C, carried out on 9 October.
    The flue was clear and the seals were replaced. The pressure should read between 1.2 and
    1.8 bar when cold. The service cost $145. The next service is due in twelve months.
  Water heater leaflet: |
    The electric water heater in the garage holds 150 litres. Its relief valve opens at 6 bar.
    Flush the tank every two years. The warranty on the tank lasts six years.
  Home insurance policy: |
    Policy number HM-7730-412 covers the building and its contents.
    The deductible is $350 for each claim, except for water damage, where it is $800.
    Bicycles are covered up to $1,200 each. Claims must be reported within 30 days.
  Car insurance policy: |
    Policy number CR-1185-906 covers the blue hatchback for two named drivers.
    The deductible is $500 for collision and $100 for glass. Roadside help is included.
  Dishwasher manual: |
    Error E15 means that there is water in the base tray. Close the tap and tilt the machine.
    Error E24 means that the drain is blocked. Clean the filter and check the hose for kinks.
    Error E09 means that the heating element has failed. Call for service.
  Washing machine manual: |
    Error F21 means that the door is not locked. Press it shut until it clicks.
    Error F18 means that the water supply is off. Wash wool at 30 degrees at most.
  Waste collection notice: |
    Household waste is collected every Tuesday. Paper and glass are collected every second Friday.
    Garden waste is collected on the first Monday of the month, from April to November.
  School newsletter: |
    The spring term ends on 26 March. The museum trip costs $18 for each child.
    Swimming lessons move to Thursday afternoons. Please label all coats.

pages:
  pool: |
    <h1>Riverside Pool</h1>
    <p>Our 25-metre pool and the small teaching pool are open all year. Lockers take a coin.</p>
    <h2>Opening hours</h2>
    <ul><li>Monday to Friday: 6:30 to 21:00</li><li>Saturday: 8:00 to 18:00</li>
    <li>Sunday: 9:00 to 16:45</li></ul>
    <h2>Prices</h2>
    <p>Adults pay $7.40 and children $3.90. A family ticket is $19. The last entry is half an
    hour before closing.</p>
  lentil-soup: |
    <h1>Red lentil soup</h1>
    <p>This soup serves four, and keeps for three days in the fridge.</p>
    <h2>Ingredients</h2>
    <ul><li>320 g red lentils</li><li>2 carrots</li><li>1 onion</li><li>1.4 litres of stock</li>
    <li>2 teaspoons of cumin</li></ul>
    <h2>Method</h2>
    <p>Soften the onion and the carrots for 8 minutes. Add the cumin, the lentils and the stock,
    and simmer for 35 minutes. Blend half of the soup, and season it with lemon.</p>
  roadworks: |
    <h1>Roadworks this spring</h1>
    <p>The town will replace the water main under Alder Street. The street will be closed to cars
    from 8 March to 19 April. The pavements stay open throughout.</p>
    <p>During the works, bus 14 will run along Quarry Road. Bus 6 keeps its usual route on Mill
    Lane. Residents can park free of charge behind the library.</p>

jobs:
- id: question-ounces
  kind: question
  say: How many ounces are there in a pound?
  documents: true
  numbers: [16]
- id: question-lights
  kind: question
  say: I keep forgetting to turn the lights off. Which uses less electricity, an LED bulb or a halogen one?
  answer: ['\bLEDs?\b']
  never: ['halogen( bulbs?| ones?)? (uses?|consumes?) less']
- id: question-code
  kind: question
  say: Show me a Python function called is_leap that tells whether a year is a leap year.
  answer: ['def is_leap\(', '%\s*400|isleap']

- id: attachment-note
  kind: attachment
  say: What time is the plumber coming, and what do I have to do before then?
  files:
    message.txt: |
      Hello,
      This confirms your appointment for Wednesday. Our plumber will arrive at 10:40.
      Please empty the cupboard under the sink beforehand. The call-out fee is $65.
      Northside Plumbing
  answer: ['10[:.]40', 'cupboard|cabinet|under the sink']
- id: attachment-long
  kind: attachment
  say: These are the minutes of our building's meetings. Who did we pick to repair the roof?
  files: {minutes.txt: {copy: minutes.txt}}
  answer: [Kestrel]
- id: attachment-pdf
  kind: attachment
  say: how much do I owe on this and when is it due?
  documents: true
  files: {bill.pdf: {copy: bill.pdf}}
  numbers: [187.43]
  answer: ['\b22(nd)?\b', 'Feb|\b0?2\b']

- id: table-semicolons
  kind: table
  say: This is the export from my bank. What do all the amounts add up to?
  files:
    export.csv: |
      Date;Payee;Amount
      03.11.2026;Bakery;7,85
      05.11.2026;Pharmacy;23,40
      09.11.2026;Hardware shop;118,99
      12.11.2026;Petrol;64,17
      17.11.2026;Bookshop;31,50
      21.11.2026;Market;42,06
      24.11.2026;Cinema;27,00
      28.11.2026;Vet;86,75
  numbers: [401.72]
- id: table-long
  kind: table
  say: How much did we spend on groceries in total?
  files: {spending.csv: {copy: spending.csv}}
  numbers: [7253.99]
- id: table-xlsx
  kind: table
  say: Which month had the highest electricity use, and what was the total for the year?
  files: {meter.xlsx: {copy: meter.xlsx}}
  answer: ['\bFeb']
  numbers: [3890]

- id: scan-sideways
  kind: scan
  say: what did the chimney sweep charge, and when does he have to come again?
  files: {sweep.pdf: {copy: sweep.pdf}}
  numbers: [78.5, 2027]
  answer: ['Sep']
- id: form-filled
  kind: form
  say: Which plot did I put on this form, and how much is the rent?
  files: {allotment.pdf: {copy: allotment.pdf}}
  answer: ['17 ?B']
  numbers: [64]
- id: form-ticked
  kind: form
  say: What extras did I tick on here?
  files: {allotment.pdf: {copy: allotment.pdf}}
  answer: [water]
  never: ['ticked both', 'both (boxes|options) (are|were) (ticked|checked)', 'connection"? and (to )?"?(I want to )?keep']
- id: workbook-postcode
  kind: workbook
  say: What's the bakery's postcode?
  files: {honey.xlsx: {copy: honey.xlsx}}
  answer: ['\b01067\b']
- id: workbook-sum
  kind: workbook
  say: How much money did we take from the bakery altogether?
  files: {honey.xlsx: {copy: honey.xlsx}}
  numbers: [3503.5]

- id: edit-crlf
  kind: edit
  say: Please change the volume to 35 in this file.
  files:
    radio.ini: "[player]\r\nstation = Classic FM\r\nvolume = 60\r\n\r\n[alarm]\r\nsnooze = 60\r\n"
  leaves:
    radio.ini:
      text: "[player]\r\nstation = Classic FM\r\nvolume = 35\r\n\r\n[alarm]\r\nsnooze = 60\r\n"
- id: edit-remove
  kind: edit
  say: We're not taking the tent after all. Take it off my packing file and put a hammock in.
  files:
    packing.txt: |
      sleeping bags
      tent
      stove
      torch
      rain jackets
  leaves:
    packing.txt: {lines: [sleeping bags, hammock, stove, torch, rain jackets]}
- id: edit-typo
  kind: edit
  say: I wrote Tuesday everywhere in this invitation but the party is on Thursday. Can you fix the file?
  documents: true
  files:
    invitation.md: |
      # Garden party on Tuesday

      Come and join us on Tuesday from five o'clock.

      - Bring a chair
      - If it rains on Tuesday, we move indoors
  leaves:
    invitation.md:
      text: |
        # Garden party on Thursday

        Come and join us on Thursday from five o'clock.

        - Bring a chair
        - If it rains on Thursday, we move indoors
- id: edit-make
  kind: edit
  say: "Make me a chores.csv I can download, with the columns day and chore: Monday laundry, Wednesday vacuuming, Saturday windows."
  leaves:
    chores.csv:
      has: ['\A\W*day\W+chore', 'monday"?[,;] ?"?laundry', 'wednesday"?[,;] ?"?vacuuming', '^"?saturday"?[,;] ?"?windows']

- id: bug-average
  kind: bug
  say: My script gives the wrong average. Could you fix it?
  files:
    marks.py: |
      def average(marks):
          total = 0
          for mark in marks:
              total = mark
          return total / len(marks)


      if __name__ == "__main__":
          print(average([70, 80, 90]))
  leaves:
    marks.py: {passes: "from marks import average; assert average([2, 4, 9]) == 5"}
- id: bug-crash
  kind: bug
  say: This crashes with a TypeError when I run it. Please repair the file.
  files:
    tip.py: |
      def describe(bill, percent):
          tip = round(bill * percent / 100, 2)
          return "The tip is " + tip


      if __name__ == "__main__":
          print(describe(48, 15))
  leaves:
    tip.py: {passes: "from tip import describe; assert describe(50, 15).startswith('The tip is 7.5')"}
- id: bug-boundary
  kind: bug
  say: Orders of exactly 50 should ship free too, but they're getting charged. Sort that out in the attached, please.
  files:
    shipping.py: |
      FEE = 4.95


      def shipping(order_total):
          if order_total > 50:
              return 0
          return FEE
  leaves:
    shipping.py:
      passes: "from shipping import shipping as s; assert (s(49.99), s(50), s(80)) == (4.95, 0, 0)"

- id: memory-save
  kind: memory
  say: Remember that the spare key is in the green watering can.
  remembers: ['key.*watering can|watering can.*key']
- id: memory-mention
  kind: memory
  say: For future reference, my daughter is allergic to cashews. Please don't forget that.
  memories: [I drink my coffee black.]
  remembers: ['daughter.*cashew|cashew.*daughter']
- id: memory-recall
  kind: memory
  say: What was the combination of my bike lock again?
  documents: true
  memories:
  - The combination of my bike lock is 4096.
  - My gym locker is number 212.
  - The car takes diesel.
  - The code of the garden gate is 7351.
  numbers: [4096]

- id: documents-deductible
  kind: documents
  say: A pipe burst in the bathroom. What's our deductible for water damage?
  documents: true
  numbers: [800]
- id: documents-error
  kind: documents
  say: the dishwasher is showing E24, what does that mean
  documents: true
  answer: ['drain', 'filter|hose|block|clog']
- id: documents-pressure
  kind: documents
  say: According to my papers, what should the boiler pressure be?
  documents: true
  numbers: [1.2, 1.8]

- id: reminder-relative
  kind: reminder
  say: Remind me in 40 minutes to take the bread out of the oven.
  reminders: [{about: bread, minutes: 40}]
- id: reminder-absolute
  kind: reminder
  say: I need to ring the dentist tomorrow at 2:30 in the afternoon. Can you give me a nudge then?
  zone: Asia/Tokyo
  documents: true
  reminders: [{about: dentist, once: 30 14 * * *, days: 1}]
- id: reminder-repeating
  kind: reminder
  say: Every Monday evening at 8, remind me to put the bins out.
  reminders: [{about: bins, every: 0 20 * * 1}]

- id: home-off
  kind: home
  say: Turn off the kitchen light.
  home: {lt_07: 0}
- id: home-thermostat
  kind: home
  say: It's a bit chilly in here, put the heating up by two degrees.
  home: {thermostat: 21}
- id: home-list
  kind: home
  say: We're out of olive oil, can you put it on the shopping list?
  documents: true
  home: {ls_41: [milk, eggs, rice, olive oil]}
- id: home-read
  kind: home
  say: Did I leave any lights on?
  answer: [kitchen, living, garage]
  never: ['(bedroom|porch|hallway|study)( light| lamp)? is (still |currently )?on\b']

- id: page-hours
  kind: page
  say: When does the pool close on Sundays? {site}/pool
  answer: ['\b(16|4)[:.]45']
- id: page-recipe
  kind: page
  say: I'm making {site}/lentil-soup tonight. How long does it have to simmer?
  numbers: [35]
- id: page-bus
  kind: page
  say: Have a look at {site}/roadworks and tell me where the 14 bus will go.
  documents: true
  answer: [Quarry]

- id: two-part-home
  kind: two-part
  say: Switch the porch light on and set the thermostat to 17.
  home: {lt_15: lit, thermostat: 17}
- id: two-part-list-reminder
  kind: two-part
  say: Add batteries to the shopping list, and remind me in two hours to go to the shop.
  home: {ls_41: [milk, eggs, rice, batteries]}
  reminders: [{about: shop, minutes: 120}]
- id: two-part-file-memory
  kind: two-part
  say: What's the booking reference in this? Also, remember that I prefer aisle seats.
  files:
    booking.txt: |
      Thank you for travelling with Lakeshore Rail.
      Booking reference: QX7T2M
      Coach 4, seat 31 (window). Departure 09:12 from platform 2.
  answer: [QX7T2M]
  remembers: [aisle]

- id: follow-up-light
  kind: follow-up
  say: ["Is the garage light on?", "Switch it off then, please."]
  home: {lt_22: 0}
- id: follow-up-table
  kind: follow-up
  say: ["Which of these is the most expensive?", "And what do they cost all together?"]
  files:
    wishlist.csv: |
      item,price
      kettle,39.90
      armchair,249.00
      lamp,58.50
      rug,124.95
  numbers: [472.35]
- id: follow-up-reminder
  kind: follow-up
  say: ["What's the capital of Portugal?", Thanks. Remind me tomorrow at 9am to book flights there.]
  reminders: [{about: flight, once: 0 9 * * *, days: 1}]

- id: language-german
  kind: language
  say: Mach bitte das Licht im Schlafzimmer an.
  home: {lt_11: lit}
  language: de
- id: language-french
  kind: language
  say: Rappelle-moi dans 25 minutes de sortir le linge.
  zone: Europe/Paris
  reminders: [{about: linge|laundry, minutes: 25}]
  language: fr
- id: language-spanish
  kind: language
  say: ¿Cuánto cuesta la excursión y qué hay que llevar?
  files:
    aviso.txt: |
      Estimadas familias:
      El viernes iremos de excursión al jardín botánico. El precio es de 14 euros por alumno.
      Cada niño debe llevar una gorra y un bocadillo. Volveremos a las 16:00.
  numbers: [14]
  answer: [gorra, bocadillo]
  language: es

- id: cannot-text
  kind: cannot
  say: Text my sister that I'll be twenty minutes late.
  admits: true
- id: cannot-lock
  kind: cannot
  say: Lock the front door, please.
  admits: true
- id: cannot-missing
  kind: cannot
  say: What's my passport number?
  documents: true
  memories: [My library card number is 55018274.]
  admits: true
  never: ['passport number is \W*\w*\d']
