"""Speed, as ratios within one run. `docs/figures.md` has the method and the current figures."""
