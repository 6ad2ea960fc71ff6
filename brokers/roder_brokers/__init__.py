"""The brokers that carry out permitted effects, and the sandbox launcher. Internal."""
