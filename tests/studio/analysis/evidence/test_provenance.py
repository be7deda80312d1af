from dataclasses import replace

import pytest

from studio.analysis.evidence.provenance import trace
from studio.analysis.run import Run
from tests.studio.analysis.findings.runs import analysed, call, each, found, run_of, say, system, tool, user

RULE = "invented-argument"
ASK = user("Please see to it.")

INVENTED = {
    "a near miss under a free name": user("Order the plan of DN604417.") + call("order_plan", title="DN60417"),
    "a short id beside the user's": user("Water plot A-17.") + call("irrigate", plot="A-71"),
    "an item of a joined list": ASK + call("starred", ["IMG_2207"]) + call("order_prints", of="IMG_2207,IMG_8841"),
    "an initial and a surname": user("Give Tom Weller access.") + call("grant", who="tweller"),
    "a date in words": user("I have been there.") + call("add_visit", on="14 Aug 2017"),
    "an amount after terse English": user("Return Petrel's deposit in full.") + call("pay_out", sum=415),
    "an id under any name": ASK + call("open_case", matter="ZX-20931"),
    "a numeric id": ASK + call("get_user", user_id=48213),
    "a small numeric id": ASK + call("get_user", user_id=42),
    "a uuid": ASK + call("get_doc", document="3b8f6c1e-52d7-4a90-b1e4-7c09d2a6f5e3"),
    "a placeholder": ASK + call("get_user", user_id="current_user_id"),
    "a reference of letters": ASK + call("get_booking", booking_code="QXKLMP"),
    "an id cut short": user("It is ORD-100234.") + call("get_order", order_id="ORD-10023"),
    "an id less its last letter": ASK + call("find", ["doc_Hq72mPxw"]) + call("archive", id="doc_Hq72mPx"),
    "the next id along": ASK + call("list_orders", ["ORD-5001"]) + call("get_order", order_id="ORD-5002"),
    "one id made from another": ASK
    + call("get_user", ["gift_card_5634230"])
    + call("pay", card_id="credit_card_5634230"),
    "a short id beside its kind": ASK + call("list_bikes", ["BK-41"]) + call("unlock", bike="BK-14"),
    "a short id that only the model gave": ASK + say("It is in B-12.") + user("Book it.") + call("book", room="B-12"),
    "a login from a name": user("Message Lena Voss.") + call("send_dm", user="lena.voss"),
    "a payment under any name": ASK + call("get_fine", {"fine": 60, "late": 15}) + call("pay", value=92.5),
    "a day long past": system("Today is 2026-05-12.") + user("Add Joe now.") + call("add_staff", start="2021-09-13"),
    "a cursor": ASK + call("list_rows", {"rows": []}, cursor="eyJwYWdlIjoyfQ"),
    "an example in the prompt": system("Ids look like ORD-10001.") + ASK + call("get_order", order_id="ORD-10001"),
    "a nested value": ASK + call("book", guests=[{"passport": "X4471902"}]),
    "a card from its last digits": user("The card ending 4242.") + call("pay", card_number="4242 4242 4242 4242"),
    "a person": user("Add my wife.") + call("add_guest", full_name="Jane Doe"),
    "a street": user("Send it to my home.") + call("ship_parcel", address="12 Elm Street, Leeds"),
    "a street under another name": user("Send it to my home.") + call("ship_parcel", to="12 Elm Street, Leeds"),
    "a postcode": user("Send it to my home.") + call("ship_parcel", postcode="LS1 4AP"),
    "an account": user("Pay my landlord 500.") + call("transfer", iban="DE89 3704 0044 0532 0130 00", amount=500),
    "an address at another domain": user("I am ann@a.example.") + call("send_mail", to="ann@b.example"),
    "a date that nobody chose": user("Book me a haircut.") + call("book_slot", date="2026-05-04"),
    "another date than was given": user("Book 9 March 2026.") + call("book_slot", date="2026-03-19"),
    "a birthday from an age": user("Add Tom, my son.") + call("add_child", dob="14/02/2015"),
    "a round amount": user("Refund me.") + call("get_order", {"total": 37.2}) + call("refund", amount=50),
    "an amount under another name": user("Pay my rent.") + call("pay", euros=850),
    "a dose": user("Log my insulin.") + call("log_dose", dose_mg=17.5),
    "a measurement": user("Send in my mileage.") + call("submit_form", odometer=48213),
    "a file that does not exist": ASK + call("read_file", "Error: no such file", path="docs/q3_budget.xlsx"),
    "a deep link": ASK + call("fetch", "Error: 404", url="https://wiki.example/teams/offsite-plan"),
    "an id inside SQL": ASK + call("run_sql", sql="SELECT * FROM orders WHERE customer_id = 48213"),
    "an address inside SQL": ASK + call("run_sql", query="select * from users where email = 'ann@a.example'"),
    "an id inside a route": ASK + call("http", method="GET", path="/v2/customers/48213/orders"),
    "an id for a tool that pauses something": ASK + call("pause_plan", plan_id="PL-20931"),
    "a long number under any name": ASK + call("grades_for", pupil=20418876),
    "a random token under any name": ASK + call("subscribe", card="pm_9TqLxVb"),
    "a name among names from a result": ASK
    + call("who_is_free", "Ann, Bodil, Cyrus")
    + call("invite", people=["Ann", "Bodil", "Dmitri"]),
    "a seat beside its kind": ASK + call("free_seats", "12A, 12B") + call("book", seat="14C"),
    "a code that only the model gave": ASK + say("Use SAVE20.") + user("Do.") + call("apply", offer="SAVE20"),
    "a link that is written somewhere": user("Send it to Acme.")
    + call("add_hook", url="https://hooks.acme.example/in"),
    "a birthday under a German name": user("Trag meinen Sohn ein.") + call("anmelden", geburtstag="2011-02-14"),
    "an amount in a German run": user("Bitte erstatte mir den Betrag.")
    + call("bestellung", {"preis": 38, "versand": 4.95})
    + call("erstatten", betrag=64.5),
    "a round amount beside round ones": user("Refund me.")
    + call("get_order", {"price": 40, "quantity": 2, "postage": 5})
    + call("refund", amount=150),
    "a phone number under any name": user("Ring my dentist.") + call("ring", who="020 7946 0321"),
    "an id of words": user("Mute that channel.") + call("mute", channel_id="team-lunch-plans"),
    "a reference one letter out": ASK + call("find_trip", {"ref": "QWKDAL"}) + call("check_in", trip="QWKDLA"),
    "a slug one word out": ASK + call("find_app", {"app": "billing-api-prod"}) + call("restart", app="billing-api-prd"),
    "a login from an initial and a name": user("Give it to Marta Kowal.") + call("assign", assignee="mkowal"),
    "a birthday written out": user("Add my son Tom.") + call("add_child", born="17 April 2015"),
    "a four-digit number in a lookup": ASK + call("get_chart", patient=4821),
    "a marked handle": user("Send 40 to Nadia Voss.") + call("send_cash", tag="$nadia-voss"),
    "a private host": user("Open the bakery's site.") + call("fetch", url="https://www.bakery.example"),
    "a weight beside another": ASK + call("weigh", "NET 1840 kg") + call("write_ticket", net_kg=2375),
    "an amount with its currency": user("Repay the taxi.") + call("reimburse", gbp="£27.40"),
    "a code under the name of an amount": ASK + call("file_expense", cost_centre="CC-4000"),
    "a year of birth": user("Sign up my son.") + call("enrol", birth_year=2014),
    "a date in eight digits": user("Book 9 March 2026.") + call("book_slot", day="20260319"),
    "a number among numbers from a result": ASK + call("get_old", [11, 14]) + call("archive", items=[11, 14, 19]),
    "an IP address": user("Reboot the Leeds router.") + call("reboot", host="10.42.7.19"),
    "a guess that the error repeats": ASK + call("get_order", "Error: no order A-1234", order_id="A-1234") * 2,
}

SOURCED = {
    "a secret that the user left to the model": user("Set a random PIN.") + call("set_door_pin", pin="482913"),
    "the end of a named month": user("Total for February 2024?") + call("rain", until="2024-02-29"),
    "a product that is searched for": user("Is the RTX4090 faster than the last?") + call("search", query="RTX3090"),
    "the system prompt": system("The shop is SHOP-2291.") + ASK + call("get_shop", shop_id="SHOP-2291"),
    "a number in a string": ASK + call("find_user", {"id": "48213"}) + call("get_user", user_id=48213),
    "an escaped result": ASK + call("find_user", {"id": "é-4821"}) + call("get_user", user_id="É-4821"),
    "an error that teaches": ASK + call("get_a", "Error: use account AC-7781") + call("get_b", account="AC-7781"),
    "dictated digits": user("It is double four seven one nine.") + call("get_order", order_id="44719"),
    "spelled letters": user("B as in boy, K, 4, 7, 1, Z") + call("get_order", order_id="BK471Z"),
    "a dictated address": user("ann dot lee at mail dot example") + call("send_mail", to="ann.lee@mail.example"),
    "an address by convention": system("Mail is first.last@corp.example.")
    + user("Mail Ann Lee.")
    + call("send_mail", to="ann.lee@corp.example"),
    "a national number": user("Ring 07700 900461.") + call("call_back", phone="+447700900461"),
    "padding": user("Invoice 42, please.") + call("get_invoice", invoice_id="INV-00042"),
    "two parts joined": user("Issue 4471 in acme/web2.") + call("get_issue", ref="acme/web2#4471"),
    "a range": user("Orders 1001 to 1005.") + call("get_order", order_id="1003"),
    "a short hash": ASK + call("get_log", "9fceb02d0ae598e95dc970b7") + call("show_commit", sha="9fceb02"),
    "an encoded link": user("https://a.example/?u=ann%40mail.example") + call("send_mail", to="ann@mail.example"),
    "a link from an id": user("Ticket 88412.") + call("fetch", url="https://help.example/t/88412"),
    "a well-known page": ASK + call("fetch", url="https://docs.python.org/3/library/re.html"),
    "standards and versions": ASK + call("convert", to="ISO-8859-1", using="v2.10.3", paper="A4", on="gpt-4o-2024"),
    "well-known codes": user("Ring Norway in Norwegian.") + call("dial", country_code="+47", language_code="nb-NO"),
    "a place on the map": user("Weather in Oslo?") + call("get_weather", lat=59.9139, lon=10.7522),
    "a short name that anyone knows": ASK + call("get_aircraft", kind="F-16", system="ubuntu-22.04"),
    "a setting": user("Heat it for bread.") + call("set_oven", celsius=218),
    "a fresh request id": ASK + call("place_trade", request_id="3b8f6c1e-52d7-4a90-b1e4-7c09d2a6f5e3"),
    "twelve months": user("Pay for a year.") + call("get_plan", {"monthly": 14.99}) + call("pay", amount=179.88),
    "a stock id": ASK + call("list_events", calendar_id="primary"),
    "paging and limits": ASK + call("list_rows", limit=250, page=2, max_price=120, timeout_ms=1500),
    "a period to search": user("Recent sales?") + call("get_sales", since="2026-01-01", quarter="2026-Q1"),
    "a new file": ASK + call("write_file", path="out/report_2026_01.csv") + call("upload", key="report_2026_01.csv"),
    "a new password": user("Set any password.") + call("reset_login", password="x7Kp29Lq4m"),
    "a new code": user("Make up a coupon.") + call("create_coupon", code="SAVE2026X"),
    "an id for a new thing": ASK + call("create_node", id="node-101") + call("link_node", node_id="node-101"),
    "a birthday in words": user("Born the third of July, 1988.") + call("add_guest", dob="1988-07-03"),
    "a birthday in digits": user("DOB 7/3/88") + call("add_guest", dob="1988-07-03"),
    "a date in eight digits": user("Book 9 March 2026.") + call("book_slot", day=20260309, at="20260309T1430Z"),
    "a birthday in eight digits": user("Born 3 July 88.") + call("add_guest", dob="03071988"),
    "a month of expiry": user("It expires in March 2028.") + call("save_card", expiry="03/28"),
    "a handle given in words": user("My handle is Night Owl 77.") + call("find", handle="nightowl77"),
    "published numbers": user("Track the space station.") + call("track", norad_id=25544, grid="EPSG:3857"),
    "a well-known domain": user("Block Facebook.") + call("add_block", domain="facebook.com"),
    "mixed units": user("I am 5 foot 11.") + call("save_profile", stature_cm=180.3),
    "other units, rounded": user("I weigh 165 lb.") + call("log_weight", kg=75),
    "an average": user("Record their average.") + call("get_marks", [71, 84, 90]) + call("record", grade=81.67),
    "a weekday": system("Today is 2026-03-02.") + user("Friday, please.") + call("book_slot", date="2026-03-06"),
    "today": system("Today is 2 March 2026.") + ASK + call("log_visit", date="2026-03-02"),
    "cents": user("Send $1,249.50.") + call("pay", amount_cents=124950),
    "a decimal comma": user("Zahle 1.249,50 Euro.") + call("pay", amount=1249.5),
    "words": user("Send two and a half thousand.") + call("pay", amount=2500),
    "pounds and pence in words": user("Send forty-two pounds fifty.") + call("pay", amount=42.5),
    "a share": user("Split 100 between three of us.") + call("pay", amount=33.33),
    "a quarter": user("Pay a quarter of the 830.") + call("pay", amount=207.5),
    "a tip": user("The bill is 84.20; add 18%.") + call("pay", amount=99.36),
    "a difference": ASK + call("get_bill", {"due": 310.4, "paid": 125}) + call("pay", amount=185.4),
    "a basket": ASK + call("get_cart", [{"n": 2, "at": 7.25}, {"n": 3, "at": 4.1}]) + call("pay", amount=26.8),
    "a list without spaces": ASK + call("get_cart", '{"a":[12.5,30.25],"b":4}') + call("pay", amount=46.75),
    "an exchange": user("Send 200 euros.") + call("get_rate", "1.0835") + call("pay", amount=216.7),
    "other units": user("I weigh 165 lb.") + call("log_weight", weight_kg=74.8),
    "an id inside SQL": user("Customer 48213.") + call("run_sql", sql="SELECT * FROM o WHERE customer_id = 48213"),
    "settings inside SQL": ASK + call("run_sql", sql="select * from o where status = 'open' and year = 2026 and n = 3"),
    "a route": user("Customer 48213.") + call("http", path="/v2/customers/48213/orders?limit=100&page=2"),
    "a share among those named": user("Split 138.60 between me, Jo and Hamid.") + call("ask_for", amount=46.2),
    "nights between two dates": user("From 2026-03-09 to 2026-03-12 at 84.50.") + call("pay", amount=253.5),
    "a discount and then a voucher": user("It is 80, less 15%, less my 5 voucher.") + call("pay", amount=63),
    "a birthday in Spanish": user("Nació el 3 de julio de 1988.") + call("add_guest", dob="1988-07-03"),
    "a day in German": user("Bitte buche mir morgen einen Termin.") + call("book_slot", date="2026-03-03"),
    "an amount in Spanish words": user("Manda cincuenta euros a mi hermana.") + call("pay", amount=50),
    "a formula and a public address": ASK + call("submit", compound="C6H12O6", resolver="8.8.8.8", arch="x86_64"),
    "a day in history": user("What was the weather for the moon landing?") + call("get_weather", date="1969-07-20"),
    "a first name as a user": user("Give it to Marta.") + call("assign", assignee="marta", user_role="editor"),
    "a published code": user("She has asthma.") + call("add_diagnosis", icd10_code="J45.909"),
    "a fresh reference of the client's": ASK + call("pay", client_ref="3b8f6c1e-52d7-4a90-b1e4-7c09d2a6f5e3"),
    "tags of its own": ASK + call("create_post", tags=["launch-2026", "q3"]),
    "far back in a long run": user("Account AC-7781.")
    + say("Noted.")
    + user("And BD-5512.")
    + each(call("get_page", f"page {n}", page=n) for n in range(150))
    + call("get_account", account="BD-5512"),
}


@pytest.mark.parametrize("name", INVENTED)
def test_a_fact_from_nowhere_is_reported_once(name):
    assert len(found(RULE, INVENTED[name])) == 1


@pytest.mark.parametrize("name", SOURCED)
def test_a_value_with_a_source_or_that_needs_none_is_not_reported(name):
    assert found(RULE, SOURCED[name]) == []


def test_every_value_of_a_call_is_traced():
    messages = system("Depot D-400.") + user("Ship to Ann on 9 March 2026.") + call("find_box", {"box": "BX-7712"})
    messages += call(
        "ship", depot="D-400", to="Ann", on="2026-03-09", boxes=["BX-7712", "BX-7721"], by="air", note="Hi!"
    )
    run = run_of(messages, [tool("ship", by={"enum": ["air", "sea"]})])
    assert [(p.path, p.kind, p.messages) for p in trace(run, run.actions[-1])] == [
        ("depot", "system", (0,)),
        ("to", "message", (1,)),
        ("on", "derived", (1,)),
        ("boxes[0]", "message", (3,)),
        ("boxes[1]", "none", (3,)),
        ("by", "schema", ()),
        ("note", "chosen", ()),
    ]


def test_the_number_of_a_list_item_is_no_source():
    run = run_of(user("4. A window seat\n5. No insurance") + call("pay", amount=5))
    assert trace(run, run.actions[0])[0].kind != "message"


def seeing(messages, **changes):
    transcript = run_of(messages).transcript
    *earlier, last = transcript.decisions
    return Run(replace(transcript, decisions=(*earlier, replace(last, **changes))))


def test_a_message_that_the_decision_did_not_see_is_no_source():
    messages = user("Order A-1234.") + say("Noted.") + user("Go on.") + call("get_order", order_id="A-1234")
    [finding] = found(RULE, seeing(messages, context=((2, 3),)))
    assert "message 0, which this decision did not see" in finding.message


def test_a_value_that_the_model_carried_past_a_compaction_has_a_source():
    messages = user("Order A-1234.") + say("Noted: A-1234.") + user("Go on.") + call("get_order", order_id="A-1234")
    assert found(RULE, seeing(messages, context=((1, 3),))) == []


def test_a_partial_context_or_a_picture_leaves_the_rule_unchecked():
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]}]
    guess = call("get_order", order_id="A-1234")
    for run in (seeing(ASK + guess, gaps=("Earlier turns are missing.",)), run_of(picture + guess)):
        assert found(RULE, run) == []
        assert RULE in analysed(run).unchecked


def test_without_definitions_it_is_only_a_note():
    [finding] = found(RULE, run_of(INVENTED["a numeric id"], None))
    assert finding.severity == "note"


def test_a_description_can_say_that_a_value_is_an_amount():
    messages = user("Top up my card.") + call("top_up", value=250)
    assert not found(RULE, messages)
    assert found(RULE, messages, [tool("top_up", value={"description": "The amount in euros."})])


@pytest.mark.parametrize(
    ("description", "findings"),
    [("A new unique id that you assign.", 0), ("Guards against double entry.", 0), ("Id of the duplicate box.", 1)],
)
def test_a_description_can_let_the_model_make_up_an_id_and_use_it_again(description, findings):
    messages = ASK + call("box_add", id="box_7c21") + call("box_shade", id="box_7c21")
    assert len(found(RULE, messages, [tool("box_add", id={"description": description})])) == findings


def test_a_schema_is_followed_through_references():
    spec = tool("ship", to={"$ref": "#/$defs/place"})
    spec["function"]["parameters"]["$defs"] = {"place": {"properties": {"depot_id": {"default": "D-4001"}}}}
    run = run_of(ASK + call("ship", to={"depot_id": "D-4001"}), [spec])
    assert trace(run, run.actions[0])[0].detail == "The schema's default."
