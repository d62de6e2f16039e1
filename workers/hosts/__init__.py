"""One adapter for each agent, with its set-up and its log reader."""
