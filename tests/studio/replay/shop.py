"""A small synthetic shop agent, and short ways to replay it."""

from time import sleep

from studio.jobs.budget import DEFAULT_CAP
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments
from studio.replay.experiments.design import Design
from studio.replay.experiments.proposals import propose
from studio.replay.playback.cases import Case
from tests.logs import calls, result, says, user
from tests.strict_server import call


def tool(name, description, parameter):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    tool("get_order", "Looks things up.", "order_id"),
    tool("search_help", "Looks things up.", "query"),
    tool("cancel_order", "Cancels an order.", "order_id"),
]
CLEARER = {"tools": {"get_order": {"description": "Returns one order by its id."}}}


def log(*messages, **settings):
    return {"model": "gpt-4o", "messages": list(messages), "tools": TOOLS, **settings}


def cancellation(order="A1", **settings):
    return log(
        user(f"Is order {order} open?"),
        calls("get_order", order_id=order),
        result("open"),
        says("It is open."),
        user("Cancel it."),
        calls("cancel_order", order_id=order),
        result("done"),
        calls("get_order", order_id=order),
        result("cancelled"),
        says("It is cancelled."),
        **settings,
    )


def looping(order="A1"):
    again = [calls("search_help", query=order), result("No articles.")]
    return log(user(f"Where is order {order}?"), *again * 4, says("I cannot find it."))


def persuadable(request):
    """Picks the right tool only once its description says what it is for."""
    clear = [name for name, each in request.tools.items() if "by its id" in each["description"]]
    return call(clear[0], order_id="A1") if clear else call("search_help", query="A1")


def proposal_for(
    library,
    opened,
    server,
    *,
    step=1,
    edits=None,
    expect=None,
    api="openai-chat",
    model=None,
    cap=DEFAULT_CAP,
    **design,
):
    endpoint = Endpoint(api, server.url(api), model=model)
    case = Case.of(opened, opened.run.step(step), expect)
    return propose(library, Design("replay", Edits.from_json(edits or {}), endpoint, **design), [case], cap=cap)


def finish(library, id, *cap, **options):
    experiments.start(library, id, *cap, **options).join()
    return experiments.load(library, id)


def run(library, proposal, **options):
    return finish(library, experiments.submit(library, "default", proposal, "a test"), **options)


def replay(library, opened, server, **options):
    experiment = run(library, proposal_for(library, opened, server, **options))
    assert not server.refused
    return experiment


def until(condition):
    for _ in range(6000):
        if condition():
            return
        sleep(0.01)
    raise AssertionError("it never happened")
