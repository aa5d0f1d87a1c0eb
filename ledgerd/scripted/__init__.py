"""A model provider that follows a script, for rehearsals and tests."""

# On every response, so that its results are marked as rehearsal even when it is set up as a real provider.
SCRIPTED_HEADER = "X-Ledgerd-Scripted"
