"""The programs of a team's server: its API, its writer, and the workers that embed."""
