"""The search for one value, on memory curves whose answer is known."""

import random

import pytest

from oomph.trials.curve import MOST_TRIALS, Curve, Range, Reading


def search(load, start, fixed, breaks=lambda value: False, **range):
    tried = []

    def measure(value):
        tried.append(value)
        return None if breaks(value) else Reading(load(value), load(value) <= 1)

    curve = Curve(start, Reading(load(start), load(start) <= 1), fixed, Range(1, start * 16, **range))
    return curve.search(measure), tried, curve


@pytest.mark.parametrize("shape", ["line", "attention", "area", "two phases"])
def test_it_comes_within_a_tenth_of_the_best(shape):
    draw = random.Random(shape)
    for _ in range(500):
        start, fixed, top = draw.randint(2, 5000), draw.uniform(0, 0.7), draw.uniform(1.02, 6)
        bend, other = {"attention": draw.uniform(0, 0.7), "area": 1}.get(shape, 0), draw.uniform(0, 0.95)

        def load(value):
            share = value / start  # noqa: B023
            rising = fixed + (top - fixed) * ((1 - bend) * share + bend * share**2)  # noqa: B023
            return max(rising, other * (shape == "two phases"))  # noqa: B023

        best = max((value for value in range(1, start) if load(value) <= 1), default=None)
        found, tried, _ = search(load, start, fixed * draw.uniform(0.5, 1), power=2 if shape == "area" else 1)
        assert len(tried) == len(set(tried)) <= MOST_TRIALS
        assert found is None if best is None else 0.9 * best <= found <= best, (start, best, tried)


@pytest.mark.parametrize(("start", "step"), [(448, 32), (176, 8), (518, 14), (768, 12), (1024, 64)])
def test_a_step_is_learned_from_failures(start, step):
    found, tried, _ = search(lambda v: 0.1 + 1.5 * v / start, start, 0.1, breaks=lambda v: v % step)
    assert found and not found % step and found >= 0.5 * start, tried


def test_a_known_step_and_choices_are_kept_to():
    assert search(lambda v: v / 300, 448, 0, multiple=32)[:2] == (288, [288])
    assert search(lambda v: v / 300, 512, 0, choices=(128, 256, 512))[:2] == (256, [256])


def test_a_setting_that_moves_nothing_costs_one_trial():
    found, tried, curve = search(lambda v: 2, 64, 0.2)
    assert (found, len(tried), curve.moves) == (None, 1, False)


def test_a_job_that_fits_can_grow():
    found, _, _ = search(lambda v: 0.1 + v / 1000, 100, 0.1)
    assert 860 <= found <= 900


def test_a_low_load_that_does_not_fit_is_not_the_answer():
    curve = Curve(100, Reading(2, False), 0, Range(1, 100))
    assert 30 <= curve.search(lambda value: Reading(value / 50, value <= 44)) <= 44
