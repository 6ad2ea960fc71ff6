"""The bundled provider for OpenAI and for servers that speak one of its two dialects."""
