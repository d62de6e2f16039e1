"""Team mode: the server's programs, and the local worker's link to them."""
