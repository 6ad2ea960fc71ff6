"""The bundled offline provider, which follows scripts."""
