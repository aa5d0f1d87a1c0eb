"""Reads and resolves a study in the test's own process."""

from functools import cache

from ledgerd.config import load_config
from ledgerd.registry import Registry
from ledgerd.study.forecast import forecast
from ledgerd.study.reading import Study
from ledgerd.study.trial import resolve

registry = cache(Registry)


def trial_of(site, folder):
    study = Study(folder)
    with study.locating_errors():
        trial = resolve(study.draft, None, load_config(site.home), registry())
        forecast(trial, load_config(site.home))
    return trial
