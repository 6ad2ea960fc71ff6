"""The `roder` command. Its flags and output are public; these modules are internal."""
