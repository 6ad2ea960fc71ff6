"""The app-server protocol, as interfaces see it. Internal."""

__version__ = "0.1.0"
