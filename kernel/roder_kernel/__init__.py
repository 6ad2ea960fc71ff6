"""The trusted kernel: turn loop, policy gate, journal and guest supervisor. Internal."""
