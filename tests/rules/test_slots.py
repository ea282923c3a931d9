from hypothesis import given
from hypothesis import strategies as st

from beacon.lanes import LANES, ROUTING, Lane, Slots
from tests.rules import seeded

BULK = [lane for lane in LANES if lane.rank]
totals = st.integers(10, 64)


def fill(slots, lanes):
    """Give each lane in turn all the slots that it may have, and return them."""
    held = []
    for lane in lanes:
        while slots.has_room(lane):
            slots.take(lane)
            held.append(lane)
    return held


@seeded
@given(st.integers(0, 64), st.permutations(LANES))
def test_a_share_that_holds_nothing_always_has_room(total, lanes):
    slots = Slots(total, [])
    held = fill(slots, lanes[1:])
    assert slots.has_room(lanes[0]) == (lanes[0].share not in {lane.share for lane in held})


@seeded
@given(totals, st.sampled_from([lane for lane in LANES if not lane.rank]))
def test_one_high_lane_gets_about_half_of_the_slots(total, lane):
    assert total / 2 - 2 <= len(fill(Slots(total, []), [lane])) <= total / 2


@seeded
@given(totals, st.sampled_from([lane for lane in BULK if lane.stage != ROUTING]))
def test_one_bulk_lane_gets_about_two_thirds_of_the_slots_that_are_not_kept(total, lane):
    assert abs(len(fill(Slots(total, []), [lane])) - (total - 3) * 2 / 3) < 1


@seeded
@given(totals)
def test_bulk_routing_gets_a_sixth_of_the_slots(total):
    assert len(fill(Slots(total, []), [Lane(ROUTING, 1), Lane(ROUTING, 2)])) == total // 6


@seeded
@given(totals, st.permutations([Lane(stage, rank) for stage in ("sms", "email", "push") for rank in (1, 2)]))
def test_bulk_work_on_every_channel_leaves_slots_for_the_relay_and_for_high(total, lanes):
    assert len(fill(Slots(total, []), lanes)) <= total - 3


@seeded
@given(totals, st.lists(st.sampled_from(BULK), max_size=4))
def test_slots_that_were_already_held_count_like_those_just_taken(total, lanes):
    slots = Slots(total, [])
    rebuilt = Slots(total, fill(slots, lanes))
    assert [rebuilt.has_room(lane) for lane in LANES] == [slots.has_room(lane) for lane in LANES]
