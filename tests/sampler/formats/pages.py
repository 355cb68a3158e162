"""Reads and clicks a page as a user would."""

ROW = 19
_CELLS = """rows => rows.map(row => [
    row.querySelector('.named button').textContent,
    row.querySelector('.place').textContent,
    ...[...row.querySelectorAll('.number')].map(cell => cell.querySelector('.share')?.textContent ?? '0.0%'),
])"""


def rows(page, table="functions"):
    """Each row's name, place and shares."""
    return [*map(tuple, page.locator(f"#{table} tbody tr").evaluate_all(_CELLS))]


def texts(page, selector):
    return [" ".join(each.split()) for each in page.locator(selector).all_inner_texts()]


def point_at(page, share, depth):
    return {"x": share * page.locator("#flame").bounding_box()["width"], "y": (depth + 0.5) * ROW}


def name_at(page, share, depth):
    page.locator("#flame").hover(position=point_at(page, share, depth))
    return page.locator("#status strong").text_content()


def colour_at(page, share, depth):
    script = """(canvas, {x, y}) => {
        const copy = new OffscreenCanvas(1, 1).getContext('2d');
        copy.drawImage(canvas, -Math.floor(x), 7 - Math.floor(y));
        return [...copy.getImageData(0, 0, 1, 1).data];
    }"""
    return page.locator("#flame").evaluate(script, point_at(page, share, depth))


def choose(page, value):
    page.locator("#labels .value", has_text=value).click()
