"""The API, a module for each subject."""

from ledgerd.server.routes import attempts, commands, log, operation, plans, records, results, reviews

_SUBJECTS = (operation, log, commands, plans, results, records, reviews, attempts)
ROUTES = [route for each in _SUBJECTS for route in each.route]
