"""Sources turn what a helper reports into weighted, labelled samples in a profile."""
