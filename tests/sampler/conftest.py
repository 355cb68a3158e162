import pytest

from tests.harness import made_profile


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(name, *arguments, **facts):
        profile = made_profile(*arguments)
        profile._data.facts = profile.facts._replace(**facts)
        profile.write(name)
        return name

    return written
