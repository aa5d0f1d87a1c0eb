"""The API, a module for each subject."""

from ledgerd.server.routes import attempts, commands, log, operation, plans, results, reviews

ROUTES = [route for each in (operation, log, commands, plans, results, reviews, attempts) for route in each.route]
