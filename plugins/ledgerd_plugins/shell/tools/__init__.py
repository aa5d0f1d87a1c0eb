"""What each known program does with its arguments. A module gives a `RULES` table for its programs."""
