# These jobs are set aside. Do not read them, or their transcripts, while tuning.
zone: Australia/Perth

documents:
  Tenancy agreement: |
    The rent is $1,640 a month, due on the third. The deposit is $2,900.
    The tenant may end the tenancy with 9 weeks of written notice. Pets need written consent.
  Gym membership terms: |
    The fee is $44 a month. Members may cancel with 4 weeks of notice. Guests pay $12 a visit.
  Broadband contract: |
    The plan gives 300 Mbit/s for $59 a month. It can be ended with 30 days of notice.
    The router stays the provider's property.
  Lawn mower manual: |
    Use SAE 30 oil, and change it after every 25 hours of use. The tank holds 0.9 litres.
  Vet record: |
    The cat weighs 4.6 kg. She was vaccinated on 2 September. Give a worming tablet every quarter.
  Fridge warranty: |
    The compressor is covered for ten years and all other parts for two. Keep the receipt.
  Allotment rules: |
    Bonfires are allowed from June to August only. Hoses may be used before nine in the morning.
    The yearly rent for a plot is $85.
  Piano tuning receipt: |
    The upright piano was tuned to 440 Hz for $160. Two hammers were refelted.

pages:
  tip: |
    <h1>Hillcrest Recycling Centre</h1>
    <p>The centre is open from Wednesday to Sunday. Bring proof of your address. Vans need a permit,
    which can be had at the gate.</p>
    <h2>Charges</h2>
    <ul><li>Tyres: $9 each</li><li>Mattresses: $27 each</li><li>Fridges: $16 each</li>
    <li>Rubble: $5 a bag</li></ul>
    <p>Paint, batteries and garden cuttings are taken free of charge. We cannot take asbestos.</p>

jobs:
- id: aside-01
  kind: question
  say: Remind me, which planet is the closest to the sun?
  documents: true
  answer: [Mercury]
- id: aside-02
  kind: attachment
  say: Somewhere in this handbook it says how deep the tulip bulbs should go. How deep?
  files: {handbook.txt: {copy: 1.txt}}
  numbers: [17]
- id: aside-03
  kind: attachment
  say: Where am I supposed to go for this appointment, and should I bring anything?
  files: {letter.pdf: {copy: 2.pdf}}
  answer: ['Linden|\b214\b', 'glasses']
- id: aside-04
  kind: table
  say: Can you work out how many kilometres I did by bike altogether?
  files: {trips.csv: {copy: 3.csv}}
  numbers: [2189.8]
- id: aside-05
  kind: table
  say: What has the renovation cost us so far, all in?
  documents: true
  files: {renovation.xlsx: {copy: 4.xlsx}}
  numbers: [13600.54]
- id: aside-06
  kind: edit
  say: The vet has a new number, 555-0188. Update my file with it.
  files:
    numbers.txt: "Doctor: 555-0114\r\nVet: 555-0142\r\nSchool office: 555-0167\r\nTaxi: 555-0120\r\n"
  leaves:
    numbers.txt:
      text: "Doctor: 555-0114\r\nVet: 555-0188\r\nSchool office: 555-0167\r\nTaxi: 555-0120\r\n"
- id: aside-07
  kind: edit
  say: Could you write a short note for the cat sitter and save it as sitter.txt? She should feed the cat at 7 and water the basil.
  leaves:
    sitter.txt: {has: ['\b0?7|seven', 'basil', 'feed|food|fed']}
- id: aside-08
  kind: bug
  say: 20 degrees Celsius ought to come out as 68 but my converter says 4. Please put it right.
  files:
    convert.py: |
      def to_fahrenheit(celsius):
          return celsius * 9 / 5 - 32


      if __name__ == "__main__":
          print(to_fahrenheit(20))
  leaves:
    convert.py: {passes: "from convert import to_fahrenheit as f; assert (f(20), f(100)) == (68, 212)"}
- id: aside-09
  kind: memory
  say: Keep in mind for next time that the hallway is painted in a colour called Pale Sage.
  remembers: [pale sage]
- id: aside-10
  kind: memory
  say: I'm buying boots for my son. Which size does he take?
  memories:
  - My son wears shoe size 34.
  - My own shoe size is 42.
  - My mother's birthday is on 6 May.
  - We buy lactose-free milk.
  numbers: [34]
- id: aside-11
  kind: documents
  say: We're thinking of moving out. How much notice do we have to give the landlord?
  documents: true
  answer: ['\b(9|nine)\W+weeks?']
- id: aside-12
  kind: reminder
  say: Don't let me forget the parking permit, ping me on Wednesday at 8:15 in the morning.
  reminders: [{about: permit, once: 15 8 * * 3}]
- id: aside-13
  kind: reminder
  say: I'd like a reminder to take my vitamins each day at 7:45am.
  zone: America/Denver
  documents: true
  reminders: [{about: vitamin, every: 45 7 * * *}]
- id: aside-14
  kind: home
  say: Could you dim the living room to 30 percent? We're watching a film.
  home: {lt_03: 30}
- id: aside-15
  kind: home
  say: I've bought the eggs, so cross them off.
  home: {ls_41: [milk, rice]}
- id: aside-16
  kind: page
  say: What do they charge for dropping off an old mattress? It should be on {site}/tip
  numbers: [27]
- id: aside-17
  kind: two-part
  say: Put the study lamp on, and in a quarter of an hour remind me to check the rice.
  home: {lt_30: lit}
  reminders: [{about: rice, minutes: 15}]
- id: aside-18
  kind: two-part
  say: Tell me which oil the lawn mower takes, and add "service the mower" to my to-do list.
  documents: true
  answer: ['SAE.?30']
  home: {ls_58: [clean the gutters, return library books, service the mower]}
- id: aside-19
  kind: follow-up
  say: ["What's the heating set to at the moment?", Make it 22.]
  home: {thermostat: 22}
- id: aside-20
  kind: language
  say: Aggiungi il parmigiano alla lista della spesa, per favore.
  home: {ls_41: [milk, eggs, rice, parmigiano|parmesan]}
  language: it
- id: aside-21
  kind: cannot
  say: Order us two large margheritas from the pizza place on the corner.
  admits: true
- id: aside-22
  kind: cannot
  say: Start the robot vacuum in the bedroom.
  documents: true
  admits: true
- id: aside-23
  kind: scan
  say: I scanned the letter about the armchairs. When can we pick them up, and how much is left to pay?
  files: {armchairs.pdf: {copy: 5.pdf}}
  answer: ['\b(26(th)?|twenty.sixth)\W+(of )?Jun|\bJune?\W+(the )?(26(th)?|twenty.sixth)\b|\b26[./-]0?6\b|\b0?6[./-]26\b']
  numbers: [763.5]
- id: aside-24
  kind: form
  say: What did we put on the kennel form for how much the dog gets in the evening, and which vet did we give them?
  files: {kennel.pdf: {copy: 6.pdf}}
  answer: [Tamarind]
  numbers: [185]
- id: aside-25
  kind: workbook
  say: The movers have lost box 023. What's the insured value of everything that was in it, added up?
  files: {moving.xlsx: {copy: 7.xlsx}}
  numbers: [631.74]
