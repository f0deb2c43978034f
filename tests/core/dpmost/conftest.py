import pytest

import longpkit as lk


@pytest.fixture(scope="session")
def cohort():
    return lk.simulate_progression(40, 4, falling=1, missing=0.1, share=0.7, gap=0.8, seed=11)


@pytest.fixture(scope="session")
def visits(cohort):
    subtype = cohort.subjects["subpopulation"].map({1: "fast", 2: "slow"}).rename("subtype")
    return cohort.visits.join(subtype, on="subject")


@pytest.fixture(scope="session")
def course(visits):
    return lk.fit_progression(visits, subject="subject", time="time", labels=["subtype"])


@pytest.fixture(scope="session")
def undivided():
    """A fit to one population whose subjects differ lastingly, as real ones do."""
    visits = lk.simulate_progression(40, 3, splits=0, subject_sd=0.6, seed=12).visits
    return lk.fit_progression(visits, subject="subject", time="time")


@pytest.fixture(scope="session")
def subtypes():
    """Three sub-populations whose subjects differ in pace."""
    return lk.simulate_subtypes(3, 160, seed=3)


@pytest.fixture(scope="session")
def three(subtypes):
    """A fit to the first 60 of them."""
    return lk.fit_progression(
        subtypes.visits.query("subject <= 60"), subject="subject", time="time"
    )
