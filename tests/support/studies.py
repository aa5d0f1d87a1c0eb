"""Reads and resolves a study in the test's own process."""

from functools import cache

from ledgerd.config import load_config
from ledgerd.plans.forecast import forecast
from ledgerd.plans.trial import resolve
from ledgerd.registry import Registry
from trialctl.study.reader import Study

registry = cache(Registry)


def trial_of(site, folder):
    study = Study(folder)
    with study.locating_errors():
        trial = resolve(study.draft, None, load_config(site.home), registry())
        forecast(trial, load_config(site.home))
    return trial
