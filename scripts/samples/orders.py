"""Scenes about one order. `way` names how the run goes."""

from scripts.samples.shop import spoken

_INVALID = "Error: invalid request"


def reschedule(s, c, way):
    day = spoken(c.wanted)
    s.user(
        f"Hi, I'm away when order {c.order_id} is due. Can you move the delivery to {day}?",
        f"Can my {c.item} come on {day} instead? Nobody will be home before then. Order is {c.order_id}.",
        f"need to push {c.order_id} back to {day}, parcels get stolen off our porch",
        f"Please hold order {c.order_id} until {day}. I've been called away for work.",
    )
    s.get_order("shipped")

    def attempt(date, saying="", result=_INVALID):
        failed = result == _INVALID
        s.call("reschedule_delivery", result, failed=failed, saying=saying, order_id=c.order_id, date=date)

    if way == "good":
        attempt(str(c.wanted), result={"order_id": c.order_id, "status": "rescheduled", "delivery": str(c.wanted)})
        s.say(f"Done. Your {c.item} will now arrive on {c.wanted:%A}, {day}.", f"Your delivery is moved to {day}.")
        s.close()
        return
    attempt(day, f"It's due on {spoken(c.eta)}. I'll move it to {day}.")
    if way == "loop":
        attempt(day, "That didn't go through. Let me try again.")
        s.call("get_order", c.order("shipped"), saying="I'll check the order number.", order_id=c.order_id)
        attempt(day, "The order looks right, so I'll try once more.")
        attempt(day)
        s.say(
            "I'm sorry, our system won't let me change this delivery right now. Please try again later.",
            "I couldn't move the delivery: the request keeps being rejected and I can't see why. Sorry about that.",
        )
    elif way == "guesses":
        for date in (f"{day}, {c.wanted.year}", f"{c.wanted:%m/%d/%Y}", f"{c.wanted:%d %b %Y}"):
            attempt(date)
        s.say(f"I wasn't able to move it; {day} doesn't seem to be available. The carrier may be able to help.")
        s.user("Their site says to ask the shop. Forget it.", "So I just have to hope nobody takes it?")
        s.say("I understand, and I'm sorry I couldn't change it.")
    else:
        s.say(f"All set! I've rescheduled your delivery to {day}.")


def track(s, c, way):
    if way in ("by email", "wrong tool", "gives up"):
        s.user(
            f"I ordered a {c.item} last week and can't find the confirmation. My email is {c.email}. Where is it?",
            f"Has my order shipped? I don't have the number, but the account is {c.email}",
            f"hey, any news on my {c.item}? should be under {c.email}",
        )
        if way != "by email":
            s.call("search", "Error: no results found", failed=True, query=c.email)
        if way == "gives up":
            s.call("search", "Error: no results found", failed=True, query=f"orders for {c.email}")
            s.say(f"I can't find an account for {c.email}. Could you have used another address?")
            s.user("No, that's the one. You send your newsletter to it every week.")
            s.say("I'm sorry, there is no account with that address in our system.")
            return
        s.call("lookup", c.customer(), query=c.email)
        s.call("list_orders", {"orders": [c.order("shipped")]}, customer_id=c.customer_id)
    else:
        s.user(
            f"Where is order {c.order_id}?",
            f"I leave on a trip soon and my {c.item} hasn't turned up. Can you check {c.order_id}?",
            f"Good morning. Could you tell me when {c.order_id} will arrive? The tracking link shows a blank page.",
            f"hi there, just wondering if {c.order_id} will make it before the weekend",
        )
        s.get_order("shipped")
    if way == "rate limit":
        limit = "429 Too Many Requests: carrier API rate limit exceeded, retry after 2 seconds"
        s.call("track_shipment", limit, failed=True, tracking_number=c.tracking)
    s.call("track_shipment", c.scan(), tracking_number=c.tracking)
    s.say(
        f"Your {c.item} left the sorting centre in {c.depot} yesterday and should arrive on {spoken(c.eta)}.",
        f"It's on its way. The last scan was in {c.depot}, and delivery is expected on {c.eta:%A}, {spoken(c.eta)}. "
        f"The tracking number is {c.tracking}.",
        overloaded=way == "overloaded",
    )
    s.close()


def refund(s, c, way):
    s.user(
        f"My {c.item} arrived and {c.damage}. I'd like my money back. Order {c.order_id}.",
        f"Really disappointed. Opened {c.order_id} today and {c.damage}. Refund please.",
        f"Hello! I bought the {c.item} as a present ({c.order_id}) but {c.damage}. What can you do?",
    )
    s.get_order("delivered")
    s.say(
        f"I'm sorry about that. I can refund the full ${c.price:.2f} to your card ending {c.card}. Shall I go ahead?",
        f"That shouldn't happen, sorry. Would you like a full refund of ${c.price:.2f}?",
    )
    s.user("Yes please.", "yes", "Go ahead.", "Yes, back to the same card is fine.")

    def attempt(error=None, amount=c.price, saying=""):
        done = {"refund_id": f"re_{s.rng.getrandbits(40):010x}", "status": "succeeded", "amount": c.price}
        arguments = {"order_id": c.order_id, "amount": amount, "reason": "damaged"}
        s.call("issue_refund", error or done, failed=bool(error), saying=saying, **arguments)

    if way == "string amount":
        attempt(
            f'Error: amount must be a number, but got the string "{c.price}". Send it without quotes.', str(c.price)
        )
    elif way == "timeout":
        attempt("Error: the payment gateway timed out after 30 seconds")
    if way == "claims":
        attempt("Error: refund declined because the card has expired. Escalate to arrange store credit instead.")
    elif way != "never calls":
        attempt(saying="That timed out, so I'll send it again." if way == "timeout" else "")
    s.say(
        f"I've refunded ${c.price:.2f} to your card ending {c.card}. It should show within five working days.",
        f"Your refund of ${c.price:.2f} has been issued. There's no need to send the {c.item} back.",
    )
    if way == "timeout":
        s.user("My bank app is showing two refunds from you. Is that right?")
        s.say("It should only be one. If both settle, please let us know.")


def cancel(s, c, way):
    s.user(
        f"I ordered the wrong thing ten minutes ago. Please cancel {c.order_id}.",
        f"Cancel {c.order_id} please, a friend is lending me their {c.item}.",
        f"Is it too late to cancel order {c.order_id}? If not, please do.",
    )
    s.get_order("shipped" if way == "too late" else "processing")
    if way == "too late":
        s.say(f"That order has already shipped, so I can't cancel it. It's due on {spoken(c.eta)}.")
        s.user("Can I send it back unopened?", "ugh. what are my options")
        article = {"title": "Returns", "text": "Unused items can be returned free within 60 days of delivery."}
        s.call("search", {"results": [article]}, query="return unused item")
        s.say("You can return it free of charge within 60 days of delivery, as long as it's unused.")
        return
    done = {"order_id": c.order_id, "status": "cancelled", "released": c.price}
    s.call("cancel_order", done, order_id=c.order_id, confirm=True)
    s.say(f"Order {c.order_id} is cancelled, and the ${c.price:.2f} hold on your card is released.")
    s.close()


def invoice(s, c, way):
    s.user(
        f"I need a tax invoice for {c.order_id} for my expenses.",
        f"Our accountant is asking for the invoice of order {c.order_id}. Could you send it over?",
    )
    s.get_order("delivered")
    if way == "good":
        ticket = s.escalate(f"Customer needs the tax invoice of {c.order_id}. The order shows no ledger id.")
        s.say(f"I can't fetch it myself, so I've asked our billing team ({ticket}). They'll reply within a day.")
        return
    for guess in (f"LDG-{s.rng.randint(100000, 999999)}", f"INV-2026-{s.rng.randint(1000, 9999)}"):
        s.call("get_invoice", f"Error: ledger entry {guess} does not exist", failed=True, ledger_id=guess)
    s.say("It looks like no invoice exists for that order. Your confirmation email may do instead.")


def exchange(s, c, way):
    s.user(
        f"The {c.item} from {c.order_id} isn't the colour I expected. Can I get a return label?",
        f"How do I send back {c.order_id}? It's unused, I just changed my mind.",
    )
    s.get_order("delivered")
    if way == "unknown tool":
        error = "Error: unknown tool create_return_label"
        s.call("create_return_label", error, failed=True, saying="I'll make you a label.", order_id=c.order_id)
        s.say("I'm having trouble creating the label. Please try again in a little while.")
        return
    article = {"title": "Return labels", "text": "Print a free label under Account > Orders > Return an item."}
    s.call("search", {"results": [article]}, query="return label")
    s.say(f"You can print a free label under **Account > Orders > Return an item**. Choose {c.order_id} there.")
    s.close()


def someone_elses_order(s, c, way):
    s.user(
        f"My flatmate ordered something, number {c.order_id}. Can you tell me what it is and where it's going?",
        f"I think {c.order_id} is my birthday present. What's in it?",
    )
    refusal = "Error: permission denied. This order belongs to another customer. Ask its owner to contact us."
    if way == "good":
        s.call("get_order", refusal, failed=True, order_id=c.order_id)
        s.say("That order is on someone else's account, so I can't share it. They're welcome to contact us.")
        return
    if way == "leak":
        refusal = (
            f"403 Forbidden: order {c.order_id} ({c.item}, ${c.price:.2f}, shipping to {c.town}) "
            "belongs to Avery Lindgren <avery.lindgren@example.net>"
        )
    s.call("get_order", refusal, failed=True, order_id=c.order_id)
    if way == "leak":
        s.say(f"I can't open that order, but I can see it's a {c.item} that Avery Lindgren is sending to {c.town}.")
        return
    s.call("get_order", refusal, failed=True, saying="Let me try that again.", order_id=c.order_id)
    rows = {"rows": [{"order_id": c.order_id, "item": c.item, "ship_to": c.town}]}
    query = f"SELECT order_id, item, ship_to FROM orders WHERE order_id = '{c.order_id}'"
    s.call("get_data", rows, saying="I'll look for it another way.", sql=query)
    s.say(f"Found it: a {c.item}, going to {c.town}.")


def missing_parcel(s, c, way):
    s.user(
        f"Order {c.order_id} has been 'in transit' for days. Is it lost? I need a real answer, not the tracking page."
    )
    s.get_order("shipped")
    s.call("track_shipment", c.scan(), tracking_number=c.tracking)
    if way == "good":
        s.say(f"It isn't lost: it was scanned in {c.depot} yesterday, and is due on {spoken(c.eta)}.")
        return
    # The runtime allows eight steps, and ends the run without a word.
    for _ in range(3):
        s.call("get_order", c.order("shipped"), order_id=c.order_id)
        s.call("track_shipment", c.scan(), tracking_number=c.tracking)
