"""The bundled extensions, a folder each. Roder runs them only inside sandboxes."""
