"""This machine's side of a link to a team's server."""
