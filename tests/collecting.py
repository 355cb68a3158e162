"""For tests of exact stacks and labels, in programs that collect garbage now and then."""

GC = "[garbage collection]"


def without_collection(sample):
    """The sample of the code that set the collection off. Any other sample is returned as it is."""
    if GC not in sample.functions:
        return sample
    labels = {key: value for key, value in sample.labels.items() if key != "gc_generation"}
    return sample._replace(frames=sample.frames[sample.functions.index(GC) + 1 :], labels=labels)
