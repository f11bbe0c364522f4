"""What the generators make rows from. Everybody here is fictional."""

from __future__ import annotations

from typing import NamedTuple


def _table(text: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]


def _list(text: str) -> list[str]:
    return [cell for row in _table(text) for cell in row]


WOMEN = _list(
    """
Adaeze|Beatriz|Carys|Dagny|Esra|Farida|Greta|Hinata|Ilka|Jorun|Kalinda|Leonie|Maite|Nasrin|Oona|Pilar|Renske
Sunniva|Thandi|Ulrike|Vesna|Wanjiru|Ximena|Yelena|Zofia
"""
)
MEN = _list(
    """
Anselm|Bartek|Cormac|Dmitri|Emeka|Florin|Gaspard|Hamid|Ignacio|Joaquim|Kwame|Lorcan|Matteo|Nikhil|Osvaldo
Pekka|Quentin|Rustam|Soren|Tariq|Ulises|Vikram|Wendell|Yusuf|Zoltan
"""
)
SURNAMES = _list(
    """
Abara|Brandvold|Castellan|Dragomir|Eskola|Fontaine|Galloway|Hoshino|Ibarra|Jankovic|Kessler|Lindqvist|Mwangi
Novak|Oyelaran|Pellerin|Quiroga|Rahimi|Sandoval|Tiernan|Uddin|Valtonen|Wojcik|Yilmaz|Zamora
"""
)
JOBS = _list(
    """
a ferry pilot|a piano tuner|a court interpreter|a land surveyor|an optician|a night pharmacist|a stonemason
a tram driver|an archivist|a set painter|a midwife|a locksmith|a radio producer|an arborist|a glazier|a tax adviser
"""
)

ASIDES = _list(
    """
{He} grew up above a hardware shop, the youngest of five.
{His} flat is full of plants that {he} inherited from a former lodger.
Colleagues describe {him} as punctual and hard to surprise.
{He} has been meaning to repaint the hallway for years.
{His} handwriting is so small that the bank once returned a form.
{He} still uses the wallet that {he} was given at sixteen.
Most of {his} furniture came from one house clearance.
{He} votes in every election, however minor.
{His} oldest friend lives abroad and sends long voice messages.
{He} never learned to whistle and has stopped trying.
A framed bus timetable hangs over {his} desk.
{He} reads the last page of a novel first.
{His} neighbours leave their spare keys with {him}.
{He} once spent a summer picking apricots.
"""
)

HABITS = _table(
    """
fold paper cranes from receipts|folds paper cranes from receipts
practise the accordion|practises the accordion
bake rye crackers|bakes rye crackers
polish the brass door handles|polishes the brass door handles
sketch strangers' shoes|sketches strangers' shoes
recite railway stations in order|recites railway stations in order
wear a green velvet waistcoat|wears a green velvet waistcoat
write postcards to old teachers|writes postcards to old teachers
sort the spice jars by colour|sorts the spice jars by colour
eat pickled walnuts|eats pickled walnuts
carve spoons from birch|carves spoons from birch
speak in rhyming couplets|speaks in rhyming couplets
darn woollen socks|darns woollen socks
solve chess problems blindfolded|solves chess problems blindfolded
brew smoked tea in a samovar|brews smoked tea in a samovar
photograph manhole covers|photographs manhole covers
juggle three clementines|juggles three clementines
translate menus into Latin|translates menus into Latin
build towers of dominoes|builds towers of dominoes
yodel under the breath|yodels under the breath
press ferns between dictionaries|presses ferns between dictionaries
wind every clock in the house|winds every clock in the house
mend bicycle chains for free|mends bicycle chains for free
invent names for pigeons|invents names for pigeons
"""
)
"""As asked, and as told."""

CIRCUMSTANCES = _table(
    """
thick fog covers the harbour|Thick fog covers the harbour this morning|The sky is clear and bright this morning
{he} is aboard a sleeper train|{Name} is aboard a sleeper train tonight|{Name} is in a hotel lobby tonight
{his} grandmother is visiting|{Name}'s grandmother is visiting this week|{Name} has the place to {him}self this week
{he} feels homesick|{Name} feels homesick after a phone call|{Name} feels cheerful and settled
the power has failed|The power has failed across the district|All the lamps are burning as usual
{he} has lost an argument|{Name} has just lost an argument with a friend|{Name} has had a peaceful afternoon
the moon is full|The moon is full tonight|There is only a thin crescent tonight
{he} is waiting at the dentist|{Name} is waiting at the dentist|{Name} is strolling through a market
snow is falling|Snow is falling on the square|A warm drizzle has set in
{he} has a head cold|{Name} woke up with a head cold|{Name} woke up in perfect health
it is a public holiday|Today is a public holiday|Today is an ordinary working Tuesday
{he} has skipped breakfast|{Name} skipped breakfast today|{Name} had porridge and eggs at seven
"""
)
"""A condition, a situation that meets it, and one that does not."""


class Measure(NamedTuple):
    condition: str
    situation: str
    low: int
    high: int


MEASURES = (
    Measure("the temperature is {side} {n} degrees", "The temperature is {n} degrees", 8, 28),
    Measure("{he} has slept {side} {n} hours", "{Name} slept {n} hours last night", 5, 8),
    Measure("{his} inbox holds {side} {n} messages", "{Name}'s inbox holds {n} messages", 10, 90),
    Measure("there are {side} {n} guests in the room", "There are {n} guests in the room", 5, 15),
    Measure("the wind is {side} {n} knots", "The wind is blowing at {n} knots", 8, 30),
    Measure("{he} has walked {side} {n} kilometres that day", "{Name} has walked {n} kilometres today", 5, 18),
)

LIKINGS = _table(
    """
soup|soups|borscht|laksa|minestrone|gazpacho|harira|cullen skink
cheese|cheeses|manchego|roquefort|halloumi|gruyere|taleggio|wensleydale
card game|card games|cribbage|canasta|euchre|piquet|skat|gin rummy
houseplant|houseplants|monstera|spider fern|jade|pothos|aspidistra|calathea
dance|dances|tango|lindy hop|mazurka|bachata|foxtrot|ceilidh
bread|breads|focaccia|pumpernickel|injera|brioche|lavash|bannock
instrument|instruments|cello|oboe|marimba|banjo|harpsichord|bandoneon
herb|herbs|tarragon|lovage|dill|chervil|sorrel|marjoram
fabric|fabrics|corduroy|linen|tweed|seersucker|flannel|moleskin
fruit|fruits|quince|persimmon|lychee|damson|guava|gooseberry
boat|boats|kayak|catamaran|punt|dinghy|canoe|narrowboat
puzzle|puzzles|kakuro|nonogram|acrostic|tangram|sudoku|rebus
pasta|pastas|orecchiette|bucatini|fusilli|pappardelle|gnocchi|rigatoni
timber|timbers|walnut|cedar|maple|ash|teak|larch
flower|flowers|dahlia|lupin|freesia|peony|hellebore|zinnia
martial art|martial arts|aikido|capoeira|judo|kendo|savate|silat
sauce|sauces|chimichurri|romesco|ponzu|tahini|gremolata|aioli
language|languages|Basque|Swahili|Finnish|Tagalog|Welsh|Georgian
paint|paints|gouache|tempera|acrylic|watercolour|encaustic|enamel
nut|nuts|pecan|cashew|macadamia|hazelnut|pistachio|almond
"""
)
"""A kind, its plural, and six of them."""

LIKING_STATEMENTS = _list(
    """
My favourite {kind} on a slow weekend is {item}.
When friends ask me to pick a {kind}, I often say {item}.
I have loved {item} ever since my student days.
{Item} is a {kind} that I never tire of.
Lately I have grown very fond of {item}, as {kinds} go.
Nothing cheers me up in winter like {item}.
My aunt introduced me to {item}, and it is still a {kind} that I adore.
Among {kinds}, {item} always makes me happy.
"""
)
LIKING_QUESTIONS = _list(
    """
Which {kinds} do I like? Name them all.
A friend wants a list of all the {kinds} that I enjoy. What belongs on it?
I am writing about my taste in {kinds}. Which ones should I mention?
If I could have every {kind} that I am fond of, what would I have?
"""
)

TRAITS = _table(
    """
{He} is allergic to {x}.|What is {Name} allergic to?|sesame|kiwi fruit|celery|mustard|penicillin|wasp stings
{He} drinks {x} with lunch.|What does {Name} drink with lunch?|buttermilk|cold barley water|ginger beer|mint lassi|cider
{He} collects {x}.|What does {Name} collect?|enamel signs|theatre programmes|glass floats|pocket compasses|beer mats
{He} commutes by {x}.|How does {Name} commute?|folding scooter|river bus|tandem|funicular|roller skates
{He} is afraid of {x}.|What is {Name} afraid of?|geese|escalators|deep water|moths|ventriloquists
{He} keeps a pet {x}.|What pet does {Name} keep?|axolotl|lurcher|cockatiel|ferret|tortoise
{He} spends every August in {x}.|Where does {Name} spend August?|Tallinn|the Azores|Oaxaca|Hokkaido|Zanzibar
{He} volunteers at {x}.|Where does {Name} volunteer?|a lifeboat station|a seed library|a donkey refuge|a puppet museum
{He} takes evening classes in {x}.|What does {Name} take classes in?|bookbinding|astronomy|fencing|welding|calligraphy
"""
)
"""A statement, the question that it answers, and its values."""

DOINGS = _list(
    """
oil the gate|rinse the teapot|phone the landlord|sharpen the pencils|air the blankets|water the tomatoes
sweep the porch|defrost the freezer|tune the radio|feed the goldfish|iron a shirt|check the barometer
grind some pepper|dust the piano|empty the dishwasher|count the stamps|wax the skis|label the jars
boil an egg|lock the shed|fluff the cushions|peel an orange|charge the torch|trim the hedge
shred old bills|scrub the bathtub|fill the birdbath|stack the firewood|straighten the paintings|descale the kettle
lace the boots|open the skylight|toast a muffin|wipe the mirror|rake the gravel|shuffle the tarot
inflate the tyres|light a candle|hang the laundry|whisk some cream|weigh the parcel|bleed the radiator
mop the landing|slice a melon|unplug the printer|thread a needle|brush the doormat|squeeze a lemon
"""
)
LINKS = _list(
    """
Whenever {Name} has to {a}, {he} goes on to {b}.
If {Name} decides to {a}, the next step is always to {b}.
Having to {a} reminds {Name} to {b}.
{Name} cannot {a} without then wanting to {b}.
For {Name}, to {a} is a cue to {b}.
"""
)
