"""Measures Roder beside Codex CLI on one scripted model. docs/performance.md gives the method."""
