"""Two profiles on one scale, and how far their differences stand out from sampling noise."""
