"""The library: it opens no port and imports nothing from workers."""
