"""Results as text, JSON, Markdown and standalone HTML."""
