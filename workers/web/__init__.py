"""The web manager: pages rendered on the server, from the results of the declared operations."""
