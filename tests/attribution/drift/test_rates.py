"""A small, seeded part of the simulation that docs/benchmark.md reports."""

import pytest
from memtap.attribution.drift.contrasts import student_p

from scripts.bench_drift import HEALTHY, SHIFTED, Population, fires


@pytest.mark.parametrize(
    ("t", "freedom", "p"), [(12.706, 1, 0.05), (9.925, 2, 0.01), (2.571, 5, 0.05), (4.587, 10, 0.001), (0, 7, 1)]
)
def test_students_t_agrees_with_the_tables(t, freedom, p):
    assert student_p(t, freedom) == student_p(-t, freedom) == pytest.approx(p, rel=0.002)


def test_healthy_runs_seldom_fire():
    runs = [fires(each, Population(8, 300), f"test {n}", real=False) for each in HEALTHY.values() for n in range(4)]
    assert sum(map(sum, runs)) <= 2


@pytest.mark.parametrize("population", [Population(8, 400), Population(10, 600, stay=12)])
def test_a_collapse_at_a_switch_is_found(population):
    assert sum(fires(SHIFTED["Yield falls by 80%"], population, f"test {n}", real=True)[0] for n in range(8)) >= 7
