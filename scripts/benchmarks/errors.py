"""The one way the benchmark gives up."""


class BenchmarkError(Exception):
    """The figures could not be taken, or would not mean what they claim."""
