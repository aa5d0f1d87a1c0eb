"""The API, a module for each subject."""

from ledgerd.server.routes import commands, log, operation, plans, results, reviews

ROUTES = [route for each in (operation, log, commands, plans, results, reviews) for route in each.route]
