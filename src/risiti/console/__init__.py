"""The web console and the pay page. A handler parses its form, calls a feature and renders a template."""
