import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wdci_ros.camera.synchronizer import OutOfOrderFilter, StereoSynchronizer

LEFT, RIGHT = 0, 1
MS = 1_000_000


def feed_frames(synchronizer, arrivals):
    return [pair for arrival in arrivals for pair in synchronizer.add(*arrival)]


def create_arrivals(count, period, skew=0, rng=None, loss=0.0, reorder_rate=0.0, start=10**9):
    """(side, stamp, frame number) in the order of arrival."""
    rng = rng or random.Random(0)
    frames = [
        (side, start + n * period + side * skew, n)
        for n in range(count)
        for side in (LEFT, RIGHT)
        if rng.random() >= loss
    ]
    return sorted(frames, key=lambda frame: frame[2] + rng.uniform(0, reorder_rate))


@given(
    st.integers(5, 120),
    st.floats(-0.3, 0.3),
    st.floats(0, 0.3),
    st.floats(0, 3),
    st.integers(0, 10**6),
)
def test_only_corresponding_frames_are_paired(rate, skew_share, loss, reorder_rate, seed):
    period = 10**9 // rate
    skew = max(min(int(skew_share * period), 3 * MS), -3 * MS)
    arrivals, synchronizer = (
        create_arrivals(80, period, skew, random.Random(seed), loss, min(reorder_rate, 0.4 * rate)),
        StereoSynchronizer(10),
    )
    pairs = feed_frames(synchronizer, arrivals)
    complete = {n for side, _, n in arrivals if side == LEFT} & {
        n for side, _, n in arrivals if side == RIGHT
    }
    assert sorted(pairs) == [(10**9 + n * period, n, n) for n in sorted(complete)]
    assert (
        synchronizer.unpaired + synchronizer.waiting + 2 * len(pairs) == len(arrivals)
        and synchronizer.waiting <= 20
    )


@given(st.integers(2, 60), st.floats(0, 0.3), st.integers(0, 10**6))
def test_a_looping_bag_pairs_in_every_iteration(length, loss, seed):
    synchronizer, rng = StereoSynchronizer(5), random.Random(seed)
    feed_frames(synchronizer, create_arrivals(length, 33 * MS, rng=rng, loss=loss))
    for _ in range(3):
        assert feed_frames(synchronizer, create_arrivals(length, 33 * MS)) == [
            (10**9 + n * 33 * MS, n, n) for n in range(length)
        ]


def test_a_restarted_simulator_does_not_get_frames_from_its_last_run():
    synchronizer = StereoSynchronizer(5)
    feed_frames(synchronizer, [(LEFT, 0, "old"), *create_arrivals(30, 33 * MS, start=33 * MS)])
    assert feed_frames(synchronizer, [(RIGHT, 0, "new"), (LEFT, 0, "new")]) == [(0, "new", "new")]


def test_the_first_pair_is_not_delayed_and_a_large_skew_drops_none():
    assert feed_frames(StereoSynchronizer(), [(RIGHT, 3 * MS, "r"), (LEFT, 0, "l")]) == [
        (0, "l", "r")
    ]
    assert len(feed_frames(StereoSynchronizer(), create_arrivals(20, 33 * MS, skew=9 * MS))) == 20


def test_a_tolerance_never_reaches_the_next_frame_and_zero_means_exact():
    lefts_and_later_rights = [
        a for a in create_arrivals(20, 10 * MS) if a[0] == a[2] % 2 or a[2] < 3
    ]
    assert [
        pair[1]
        for pair in feed_frames(StereoSynchronizer(tolerance=500 * MS), lefts_and_later_rights)
    ] == [
        0,
        1,
        2,
    ]
    exact = StereoSynchronizer(tolerance=0)
    assert not feed_frames(exact, create_arrivals(9, 33 * MS, skew=1)) and exact.skew == 1


def test_two_stamps_close_together_do_not_narrow_the_tolerance():
    stamps = [n * 33 * MS - 32 * MS * (n == 20) for n in range(40)]
    arrivals = [
        (side, stamp + 2 * MS * side, n) for n, stamp in enumerate(stamps) for side in (LEFT, RIGHT)
    ]
    assert [pair[1:] for pair in feed_frames(StereoSynchronizer(), arrivals)] == [
        (n, n) for n in range(40)
    ]


@given(
    st.sampled_from([(0, 0), (7 * 10**9, 7 * 10**9), (0, 7 * 10**9)]),
    st.floats(0, 0.3),
    st.integers(0, 10**6),
)
def test_constant_stamps_never_mismatch_frames(stamps, loss, seed):
    synchronizer, frames = (
        StereoSynchronizer(),
        create_arrivals(60, 33 * MS, MS, random.Random(seed), loss),
    )
    pairs = feed_frames(
        synchronizer, [(side, stamps[side], n, arrival) for side, arrival, n in frames]
    )
    numbers = [n for *_, n in frames]
    assert [pair[1:] for pair in pairs] == [(n, n) for n in range(60) if numbers.count(n) == 2]
    assert synchronizer.by_arrival


def test_an_out_of_order_pair_is_late_but_a_loop_is_not():
    order = OutOfOrderFilter()
    stamps = [1000, 1066, 1033, 1100, 1000, 1066, 5000, 0]
    assert [stamp for stamp in stamps if order.is_late(stamp * MS)] == [1033]


@pytest.mark.parametrize("skew", [0, 2 * MS])
def test_message_filters_finds_the_same_pairs(skew):
    filters = pytest.importorskip("message_filters")
    from sensor_msgs.msg import Image

    from wdci_ros.ros.messages import create_header

    sources, reference_pairs = [filters.SimpleFilter(), filters.SimpleFilter()], []
    synchronizer = (
        filters.ApproximateTimeSynchronizer(sources, 10, 0.01)
        if skew
        else filters.TimeSynchronizer(sources, 10)
    )
    synchronizer.registerCallback(
        lambda left, right: reference_pairs.append((left.height, right.height))
    )
    arrivals = create_arrivals(200, 33 * MS, skew, loss=0.1, reorder_rate=0.9)
    for side, stamp, number in arrivals:
        sources[side].signalMessage(Image(header=create_header(stamp, ""), height=number))
    assert [
        pair[1:] for pair in feed_frames(StereoSynchronizer(), arrivals)
    ] == reference_pairs and len(reference_pairs) > 140
