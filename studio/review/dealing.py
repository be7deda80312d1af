"""Deals a session's transcripts evenly, and again when people come or go."""

from collections import Counter
from itertools import permutations

from storage.review import Assignment, Review


def deal(review: Review) -> set[Assignment]:
    """Finished work stays with its reader, and so does begun or handed-out work unless they are away."""
    present = [id for id, reviewer in review.reviewers.items() if not reviewer.away]
    begun = {one for one in review.labels.keys() | review.handed_out if review.is_done(one) or one[0] in present}
    readers = {id: [who for who in review.reviewers if (who, id) in begun] for id in review.items}
    for transcript, held in readers.items():
        waiting = [who for who in present if (who, transcript) in review.dealt and who not in held]
        held += waiting[: max(review.items[transcript].readers - len(held), 0)]
    left = Counter(who for id, held in readers.items() for who in held if not review.is_done((who, id)))
    paired = Counter(pair for held in readers.values() for pair in permutations(held, 2))

    # Shared transcripts go first, while there is most freedom to vary the pairs.
    for item in sorted(review.items.values(), key=lambda item: -item.readers):
        held = readers[item.transcript]
        while len(held) < item.readers and (free := [who for who in present if who not in held]):
            chosen = min(free, key=lambda who: (left[who], sum(paired[who, other] for other in held)))
            paired.update(pair for other in held for pair in ((chosen, other), (other, chosen)))
            left[chosen] += 1
            held.append(chosen)

    def even_out() -> bool:
        for giver, taker in sorted(permutations(present, 2), key=lambda pair: left[pair[1]] - left[pair[0]]):
            if left[giver] - left[taker] < 2:
                break
            # From the end of the queue, since the start may be on someone's screen.
            for transcript, held in reversed(readers.items()):
                if giver in held and taker not in held and (giver, transcript) not in begun:
                    held[held.index(giver)] = taker
                    left.update({giver: -1, taker: 1})
                    return True
        return False

    while even_out():
        pass
    return {(who, transcript) for transcript, held in readers.items() for who in held}
