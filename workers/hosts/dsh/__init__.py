"""The DSH plugin, its installer and the demo."""
