"""Tools that need no capability."""
