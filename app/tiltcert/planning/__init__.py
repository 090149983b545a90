"""From one history file to the tables and the surrogate that a study needs."""
