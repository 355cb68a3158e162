"""Idle time: that of threads and tasks that wait for work. Views set it aside, and files keep it."""

from stillframe.sampler.model.data import ProfileData

WAITS_FOR, WORK = "waits_for", "work"


def idle_label_sets(profile: ProfileData) -> set[int]:
    """There are none if the main value is CPU time, which is spent whatever a thread was doing when it was seen."""
    names, number_of = [each.name for each in profile.value_types], profile.strings.numbers.get
    if "wall" not in names or names[profile.main] == "cpu" or (work := number_of(WORK)) is None:
        return set()
    label = number_of(WAITS_FOR), work
    return {number for number, labels in enumerate(profile.label_sets) if label in labels}


def without_idle(profile: ProfileData) -> ProfileData:
    """A view for reading only, as it shares the profile's tables and sums. It need not have the timeline."""
    if not (idle := idle_label_sets(profile)):
        return profile
    rest = profile.without_samples()
    rest.share_tables(profile)
    rest.totals = {key: values for key, values in profile.totals.items() if key[1] not in idle}
    return rest
