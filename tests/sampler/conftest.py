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


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs, throws, opens a dialog or asks for anything else."""
    context, trouble = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def visit(path, fragment=""):
        page = context.new_page()
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield visit
    context.close()
    assert not trouble
