"""Bisects of a simulated agent, whose pass rate from each start is known."""

from studio.replay.rerun.bisecting import BATCH, Point, Search, most_samples

DECISIONS = 30


def bisect(rate_from, random, batch=BATCH):
    """The conclusion, and how many samples it took."""
    points, samples = {}, 0
    while not (conclusion := (search := Search(DECISIONS, points)).conclusion()):
        if samples >= most_samples(batch):
            return search.best_guess(), samples
        start = search.next_start()
        so_far, met = points.get(start, Point()), sum(random.random() < rate_from(start) for _ in range(batch))
        points[start], samples = Point(so_far.samples + batch, so_far.met + met), samples + batch
    return conclusion, samples


def planted(decision, before, after, slip=0.0):
    """With `slip`, each decision that the model makes anew may also lose the run."""
    return lambda start: (before if start <= decision else after) * (1 - slip) ** (DECISIONS + 1 - start)
