"""The API, a module for each subject."""

from ledgerd.server.routes import commands, labels, plans, results, status, workers

_SUBJECTS = (status, commands, plans, results, labels, workers)
ROUTES = [route for each in _SUBJECTS for route in each.route]
