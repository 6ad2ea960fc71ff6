"""Commands and terminal sessions."""
