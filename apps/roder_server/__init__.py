"""The app-server, and the composition root that wires kernel, brokers and extensions. Internal."""
