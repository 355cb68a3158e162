"""Each source turns raw readings into weighted, labelled samples: ticks, perf events, a heap or application events."""
