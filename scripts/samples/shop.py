"""Imaginary customers and orders, and the script of one conversation."""

import json
import unicodedata
from dataclasses import dataclass, field
from datetime import timedelta

NAMES = """Maren Okafor, Tomás Villalobos, Priya Raghunathan, Declan Whitford, Yuki Hasegawa, Amara Nwosu,
Lars Engebretsen, Noor Haddad, Giulia Ferrante, Wendell Pruitt, Zofia Kaczmarek, Mateo Quispe, Hana Novotná,
Idris Bello, Colette Marchand, Sung-min Baek, Rosalind Achterberg, Kwame Boateng, Elif Karaca, Bram Vermeulen,
Leilani Kahale, Oskar Lindqvist, Fatima Zahraoui, Callum Strachan, Inês Carvalho, Dmitri Volkonsky, Thandiwe Dlamini,
Jonah Abelson, Mei-Ling Chou, Rafael Montenegro, Siobhán Keane, Anselm Brandt, Nadia Petrakis, Tariq Mansour,
Birgit Halvorsen, Emeka Obi, Paloma Ibarra, Hugh Pemberton, Anjali Deshmukh, Viktor Szabó, Marisol Duarte,
Henrik Aalto, Odessa Fairbanks, Rohan Mehra, Camille Thibault, Joaquín Arriaga, Freya Sandoval, Minh Truong"""
PRODUCTS = [
    ("Ridgeline 2 tent", "TN-204", 289.0, "one of the poles is snapped"),
    ("Ember down sleeping bag", "SB-118", 214.5, "the zip is torn out of the seam"),
    ("Switchback 45L pack", "PK-451", 159.0, "the hip belt buckle is cracked"),
    ("Drizzle rain shell", "JK-330", 128.0, "there's a rip under the left arm"),
    ("Pocket stove", "ST-072", 54.95, "the valve is bent and it hisses"),
    ("Lumen 400 headlamp", "HL-400", 42.0, "the lens is shattered"),
    ("Cairn trekking poles", "TP-615", 89.9, "one of them won't lock"),
    ("Cloudbed sleeping pad", "SP-267", 119.0, "it goes flat within minutes"),
    ("Brook water filter", "WF-093", 64.5, "the housing is split"),
]
TOWNS = ["Bend, OR", "Duluth, MN", "Asheville, NC", "Missoula, MT", "Burlington, VT", "Flagstaff, AZ", "Ithaca, NY"]


def order_number(rng):
    return f"FH-{rng.randint(20000, 98999)}"


def spoken(day):
    return f"{day:%B} {day.day}"


class Case:
    """One customer's problem. Attempts at the same task share it."""

    def __init__(self, rng, name, today):
        self.name, self.first, self.today = name, name.split()[0], today
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        self.email = plain.replace(" ", rng.choice([".", "_", ""])) + rng.choice(["@example.com", "@example.org"])
        self.customer_id = f"cus_{rng.getrandbits(32):08x}"
        self.order_id = order_number(rng)
        self.item, self.sku, self.price, self.damage = rng.choice(PRODUCTS)
        self.tracking = f"PX{rng.randint(10**9, 10**10 - 1)}US"
        self.town, self.depot = rng.sample(TOWNS, 2)
        self.card = str(rng.randint(1000, 9999))
        self.eta = self._working_day(rng.randint(2, 3))
        self.wanted = self._working_day(rng.randint(6, 9))
        self.tone = rng.randrange(60)

    def _working_day(self, days_ahead):
        day = self.today + timedelta(days=days_ahead)
        return day + timedelta(days=day.weekday() == 6)

    def ago(self, days):
        return str(self.today - timedelta(days=days))

    def customer(self):
        plan = {"plan": "standard", "status": "active"}
        return {"customer_id": self.customer_id, "name": self.name, "email": self.email, "membership": plan}

    def order(self, status):
        order = {
            "order_id": self.order_id,
            "status": status,
            "placed": self.ago({"processing": 0, "shipped": 3, "delivered": 7}[status]),
            "items": [{"sku": self.sku, "name": self.item, "quantity": 1, "price": self.price}],
            "total": self.price,
            "card_last4": self.card,
            "ship_to": self.town,
        }
        if status == "shipped":
            order |= {"tracking_number": self.tracking, "estimated_delivery": str(self.eta)}
        return order | ({"delivered": self.ago(2)} if status == "delivered" else {})

    def scan(self):
        scan = {"date": self.ago(1), "place": self.depot, "event": "Departed sorting centre"}
        return {"status": "in_transit", "last_scan": scan, "estimated_delivery": str(self.eta)}


@dataclass
class Call:
    name: str
    arguments: dict
    result: object  # text, or a value that is sent as JSON
    failed: bool = False

    @property
    def text(self):
        return self.result if isinstance(self.result, str) else json.dumps(self.result, ensure_ascii=False)


@dataclass
class Turn:
    role: str
    text: str = ""
    calls: list = field(default_factory=list)
    cut: bool = False  # the reply reached the output limit
    overloaded: bool = False  # the provider refused the first attempt


class Script:
    def __init__(self, rng, case):
        self.rng, self.case, self.turns = rng, case, []

    def user(self, *wordings):
        """The customer words things the same way in every attempt at a task."""
        self.turns.append(Turn("user", wordings[self.case.tone % len(wordings)]))

    def say(self, *wordings, **fields):
        self.turns.append(Turn("assistant", self.rng.choice(wordings), **fields))

    def call(self, name, result, /, *, failed=False, saying="", **arguments):
        self.say(saying, calls=[Call(name, arguments, result, failed)])

    def get_order(self, status):
        saying = self.rng.choice(["", "", "Let me pull up that order.", "One moment while I check."])
        self.call("get_order", self.case.order(status), order_id=self.case.order_id, saying=saying)

    def escalate(self, summary):
        ticket = f"T-{self.rng.randint(4000, 9999)}"
        self.call("escalate_to_human", {"ticket": ticket, "status": "open", "reply_within_hours": 24}, summary=summary)
        return ticket

    def close(self):
        if self.rng.random() < 0.3:
            self.user("Great, thanks.", "perfect, thank you!", "That's all I needed. Cheers", "ok thanks")
            self.say("You're welcome. Enjoy the trails!", f"Any time, {self.case.first}.", "Glad I could help.")
